import { delimiter, dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { frameworksPython, QUIET_CPU } from '../frameworks/python.js';
import type { Cluster } from '../support/cluster.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';
import { completed, median, onCluster, repeat, report, rounded, spread, wallClock } from './figures.js';

const SCRIPTS = fileURLToPath(new URL('../frameworks/scripts', import.meta.url));
const MINUTES_BETWEEN_FAULTS = 2;
const TARGET_SECONDS = { kill: 8, drain: 2 };
/** With these its steps sleep for 0.2 s, as they would wait for a GPU, and it never ends. */
const ENDLESS = { ...QUIET_CPU, STEPS: '1000000', FAULTS: '1000' };

function stepsIn(log: string) {
  return [...log.matchAll(/^step (\d+) at ([\d.]+)$/gm)].map(([, step, at]) => ({
    step: Number(step),
    at: Number(at),
  }));
}

/** From its start to the end of its first step, without Baton. */
async function startUpSeconds(python: string): Promise<number> {
  const env = { ...process.env, ...ENDLESS, PATH: dirname(python) + delimiter + process.env.PATH };
  const startedAt = wallClock() / 1000;
  const script = new TestProcess('trainer', [python, `${SCRIPTS}/trainer.py`], { env, cwd: tempFolder() });
  await script.untilOutput(/^step 2 /m);
  await script.kill();
  return stepsIn(script.stdout)[0].at - startedAt;
}

/** For each fault, the seconds from the last step before it until the job has trained the next one. */
async function delays(cluster: Cluster, fault: 'kill' | 'drain', minutes: number): Promise<number[]> {
  for (const side of 'ab')
    await cluster.startWorker({ id: `${fault}-${side}`, args: ['--label', `fault=${fault}`] });
  const variables = Object.entries(ENDLESS).flatMap((pair) => (pair[1] ? ['-e', pair.join('=')] : []));
  const flags = ['--auto-resume', '--label', `fault=${fault}`, ...variables];
  const id = (await cluster.cli(['submit', SCRIPTS, ...flags, '--', 'python', 'trainer.py'])).stdout.trim();
  const started = performance.now();
  for (let count = 1; count <= minutes / MINUTES_BETWEEN_FAULTS; count++) {
    // At different moments between two saves.
    await sleep(
      started + count * MINUTES_BETWEEN_FAULTS * 60_000 + ((count * 0.37) % 1) * 10_000 - performance.now(),
    );
    const job = await cluster.job(id);
    const worker = cluster.worker(job.worker_id);
    await (fault === 'kill' ? worker.kill() : worker.terminate());
    await cluster.untilJob(id, ({ epoch }) => epoch > job.epoch);
    // Not at once, so that its start takes no core from the script's.
    await sleep(45_000);
    await worker.restart();
  }
  const attempts = (await cluster.logs(id))
    .split(/^\[baton] Attempt /m)
    .slice(1)
    .map(stepsIn);
  await cluster.ok('DELETE', `/jobs/${id}`);
  return attempts.slice(1).map((steps, index) => {
    const last = attempts[index].at(-1);
    return steps.find(({ step }) => step > last.step).at - last.at;
  });
}

export async function trainerGoodput({ minutes }: { minutes: number }) {
  const python = await frameworksPython();
  const startUps = await repeat(5, () => startUpSeconds(python));
  report("The Trainer script's own start-up", spread(startUps, 's'));
  await onCluster({ workers: 0, env: { BATON_PYTHON: python } }, (cluster) =>
    Promise.all(
      (['kill', 'drain'] as const).map(async (fault, place) => {
        // Staggered, so that their faults do not coincide.
        await sleep(place * 60_000);
        const all = await delays(cluster, fault, minutes);
        const costs = all.map((delay) => delay - median(startUps));
        const target = TARGET_SECONDS[fault];
        report(`A ${fault} costs, beside that`, spread(costs, 's'), `${target} s`, median(costs) <= target);
        const lostShare =
          all.reduce((sum, delay) => sum + delay) / (all.length * MINUTES_BETWEEN_FAULTS * 60);
        report(`Goodput with a ${fault} every two minutes`, `${rounded(100 * (1 - lostShare))}%`);
      }),
    ),
  );
}

const INTERPRETER_STARTS = `
import json, os, subprocess, sys, time
def start():
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    return 1000 * (time.perf_counter() - began)
json.dump([start() for _ in range(40)], open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))`;

/** Saves are made between steps, so all the time outside steps is counted as theirs. */
const DISTILGPT2 = `
import json, os, time, torch
from transformers import AutoModelForCausalLM, Trainer, TrainerCallback, TrainingArguments

class Pauses(TrainerCallback):
    began = ended = None
    pauses = []
    def on_step_begin(self, args, state, control, **_):
        self.began = self.began or time.time()
        if self.ended: self.pauses.append(time.time() - self.ended)
    def on_step_end(self, args, state, control, **_):
        self.ended = time.time()
        control.should_training_stop = self.ended - self.began > float(os.environ["SECONDS"])

pauses = Pauses()
rows = [{"input_ids": row, "labels": row} for row in torch.randint(50000, (1000, 32))]
args = TrainingArguments("out", max_steps=10**6, per_device_train_batch_size=2, save_strategy="no", report_to="none", disable_tqdm=True)
Trainer(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), args, train_dataset=rows, callbacks=[pauses]).train()
result = {"share": sum(pauses.pauses) / (pauses.ended - pauses.began), "saves": [each for each in pauses.pauses if each > 0.3]}
json.dump(result, open("result.json", "w"))`;

export async function autoResumeCost({ minutes }: { minutes: number }) {
  return onCluster({ env: { BATON_PYTHON: await frameworksPython() } }, async (cluster) => {
    const resultOf = async (request: object) =>
      (await completed(cluster, await cluster.submit(request))).result;
    const [plain, loaded] = await repeat(2, (round) =>
      resultOf({ training_script: INTERPRETER_STARTS, auto_resume: round > 0 }),
    );
    const added = median(loaded) - median(plain);
    report(
      'An interpreter starts in',
      `${spread(plain, 'ms')}, and with auto_resume in ${spread(loaded, 'ms')}`,
      '30 ms more',
      added < 30,
    );

    const env = { OMP_NUM_THREADS: 1, HF_HUB_DISABLE_TELEMETRY: 1, SECONDS: minutes * 60 };
    const { share, saves } = await resultOf({ training_script: DISTILGPT2, auto_resume: true, env });
    report('A save of distilgpt2 with its optimiser pauses training for', spread(saves, 's'));
    report('Share of the time that it is paused', `${rounded(100 * share)}%`, '3%', share < 0.03);
  });
}
