// What is uploaded of a 1 GiB file that the real torch or safetensors has written.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { frameworksPython, QUIET_CPU } from '../frameworks/python.js';
import { tempFolder } from '../support/temp-folder.js';
import { completed, median, memoryMib, onCluster, report, rounded, spread } from './figures.js';

const SAVES = 5;
const GIB = 2 ** 30;

/** 400 matrices and their biases. Each save after the first changes 20 of each, picked at random, and notes more losses. */
const script = (save: string) => `
import os, random, shutil, time, safetensors.torch, torch
os.chdir(os.environ["OUTPUT_DIR"])
random.seed(1)
model = torch.nn.Sequential(*(torch.nn.Linear(820, 818) for _ in range(400)))
state, losses = model.state_dict(), []
def commit(number):
    open(os.environ["BATON_COMMIT_FILE"], "w").close()
    while not os.path.exists(f"{os.environ['GATES']}/{number}"): time.sleep(0.1)
for step in range(${SAVES + 1}):
    for layer in random.sample(list(model), 20): layer.reset_parameters()
    losses += [random.random() for _ in range(100)]
    ${save}
    commit(step)
shutil.copy("last", "best")
commit(${SAVES + 1})
os.rename("last", "final")
commit(${SAVES + 2})`;

const FORMATS = {
  'torch.save': 'torch.save({"losses": losses, "model": state}, "last")',
  safetensors: 'safetensors.torch.save_file(state, "last", metadata={"losses": str(losses)})',
};

export async function changedTensors() {
  // A sandbox would hide the files by which the script is told to go on.
  const env = { BATON_PYTHON: await frameworksPython(), BATON_SANDBOX: 'none' };
  for (const [format, save] of Object.entries(FORMATS)) {
    await onCluster({ env }, async (cluster) => {
      const gates = tempFolder();
      const id = await cluster.submit({
        training_script: script(save),
        checkpoint_mode: 'explicit',
        env: { ...QUIET_CPU, GATES: gates },
      });
      const percents: number[] = [];
      while (percents.length < SAVES + 3) {
        await sleep(200);
        const { checkpoint, error } = await cluster.job(id);
        if (error) throw new Error(error);
        if (!checkpoint?.id.endsWith(`-${percents.length + 1}`)) continue;
        writeFileSync(join(gates, String(percents.length)), '');
        percents.push((100 * checkpoint.uploaded_bytes) / GIB);
      }
      await completed(cluster, id);
      const [changed, [copy, rename]] = [percents.slice(1, -2), percents.slice(-2)];
      const peak = memoryMib(cluster.workerProcesses[0].pid, 'VmHWM');
      report(`${format}, uploaded at first`, `${rounded(percents[0])}%`);
      report(`${format}, after 5% of the tensors changed`, spread(changed, '%'), '7%', median(changed) <= 7);
      report(
        `${format}, for a copy and a rename`,
        `${rounded(copy)}% and ${rounded(rename)}%`,
        '1%',
        Math.max(copy, rename) <= 1,
      );
      report(`${format}, worker's peak`, `${rounded(peak)} MiB`, '400 MiB', peak < 400);
    });
  }
}
