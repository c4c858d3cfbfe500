import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError } from '../../shared/client/errors.js';
import type { JobHandle } from '../../shared/client/job-handle.js';
import type { Job } from '../../shared/contracts/job.js';
import type { JobRequest } from '../../shared/contracts/job-request.js';
import { inflict, OUTAGES, WORKER_FAULTS } from './faults.js';
import type { Random } from './random.js';
import type { Rig } from './rig.js';
import { PATIENCE_SECONDS, type Scenario } from './scenario.js';

export const STEP_SECONDS = 0.1;
const JOBS_AT_ONCE = 5;

// In explicit mode it saves two files that must belong together. It also leaves a child that must not outlive it.
// A restored checkpoint may hold only its log.
const SCRIPT = `
import json, os, signal, subprocess, sys, time
config, epoch = json.loads(os.environ["TRAINING_CONFIG"]), int(os.environ["BATON_EPOCH"])
os.chdir(os.environ["OUTPUT_DIR"])
names = ["model.json", "optimizer.json"] if config["explicit"] else ["model.json"]
saved = [json.load(open(name)) for name in names] if any(map(os.path.exists, names)) else [[0, 0]]
assert saved[0] == saved[-1], saved
count, total = saved[0]
stopping = []
if config["handler"]:
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
child = subprocess.Popen(["sleep", "3600"], start_new_session=True)
print(f"from {count}")
while count < config["steps"]:
    if stopping: sys.exit(0)
    time.sleep(${STEP_SECONDS})
    count += 1
    total += count * count
    print(f"step {count} square={count * count}")
    with open("train.log", "a") as log: print(count, file=log)
    if count % 3: continue
    for name in names:
        with open(name, "w") as file: json.dump([count, total], file)
    if config["explicit"]:
        open(os.environ["BATON_COMMIT_FILE"], "w").close()
        while os.path.exists(os.environ["BATON_COMMIT_FILE"]) and not stopping: time.sleep(0.02)
with open("result.json", "w") as file: json.dump({"count": count, "total": total, "epoch": epoch}, file)
`;

export function countingRequest(rig: Rig, steps: number, random: Random): JobRequest {
  const config = { steps, explicit: random.chance(0.3), handler: random.chance(0.5) };
  return {
    training_script: SCRIPT,
    training_config_json: config,
    checkpoint_mode: config.explicit ? 'explicit' : 'auto',
    checkpoint_interval_seconds: 0.5,
    env: rig.marker,
  };
}

export function assertCountIsExact(job: Job, steps: number): void {
  const shown = JSON.stringify(job);
  const accepted = job.attempts.filter(({ outcome }) => outcome === 'completed');
  assert.equal(accepted.length, 1, shown);
  const total = (steps * (steps + 1) * (2 * steps + 1)) / 6;
  assert.deepEqual(job.result, { count: steps, total, epoch: accepted[0]?.epoch }, shown);
}

/** Each attempt's steps follow on from its start with no gap or repeat, and none starts before an earlier one did. */
export function assertLogIsWhole(log: string[], steps: number, id: string): void {
  let [start, count] = [0, 0];
  for (const line of log.filter((each) => !each.startsWith('[baton]'))) {
    const [word, number] = line.split(' ');
    if (word === 'from') {
      assert(Number(number) >= start, `${id} went back from ${start} to ${number}`);
      start = count = Number(number);
    } else assert.equal(line, `step ${++count} square=${count * count}`, `in the log of ${id}`);
  }
  assert.equal(count, steps, `the last step in the log of ${id}`);
}

/** What its log says, where a step that is printed again replaces the steps from there on. */
function seriesIn(log: string[]): number[][] {
  const steps = log.flatMap((line) => /^step (\d+)/.exec(line)?.[1] ?? []).map(Number);
  const standing = steps.filter((step, index) => steps.slice(index + 1).every((later) => later > step));
  return standing.map((step) => [step, step * step]);
}

export async function textsOf(handle: JobHandle): Promise<string[]> {
  const texts: string[] = [];
  for await (const { text } of handle.logs()) texts.push(text);
  return texts;
}

async function cancelAndRetry(handle: JobHandle): Promise<void> {
  const ignoreConflict = (error: unknown) =>
    assert(error instanceof ApiError && error.status === 409, error as Error);
  await handle.cancel().catch(ignoreConflict);
  await handle.retry().catch(ignoreConflict);
}

async function runOne(rig: Rig, random: Random) {
  const steps = random.whole(1, 60);
  const handle = await rig.client.submit(countingRequest(rig, steps, random));
  if (random.chance(0.15)) await sleep(random.whole(0, 3000)).then(() => cancelAndRetry(handle));
  const [job, followed] = await Promise.all([
    handle.wait({ timeoutSeconds: PATIENCE_SECONDS }),
    textsOf(handle),
  ]);
  assertCountIsExact(job, steps);
  assertLogIsWhole(followed, steps, job.job_id);
  return { job, followed };
}

/** Counting jobs, while workers, control planes, Redis and the store are killed, frozen, drained and cut off. */
export const counting: Scenario = async ({ rig, random, over }) => {
  const finished: Awaited<ReturnType<typeof runOne>>[] = [];
  const lane = async (own: Random) => {
    for (let number = 0; !over.aborted; number++) finished.push(await runOne(rig, own.fork(number)));
  };
  const schedules = [
    { faults: WORKER_FAULTS, nodes: rig.nodes.slice(0, 2), longestCalmMs: 1500 },
    { faults: WORKER_FAULTS, nodes: rig.nodes.slice(2), longestCalmMs: 6000 },
    { faults: OUTAGES, nodes: [], longestCalmMs: 5000 },
  ];
  await Promise.all([
    ...schedules.map((schedule, index) => inflict(rig, random.fork(`faults ${index}`), schedule, over)),
    ...Array.from({ length: JOBS_AT_ONCE }, (_, index) => lane(random.fork(`jobs ${index}`))),
  ]);

  await rig.assertAtRest();
  assert.equal((await rig.client.jobs()).length, finished.length, 'a retried submission made a second job');
  for (const { job, followed } of finished) {
    const now = await rig.cluster.job(job.job_id);
    assert.deepEqual([now.state, now.result, now.checkpoint], ['COMPLETED', job.result, job.checkpoint]);
    assert.deepEqual(JSON.parse(String((await rig.cluster.artifact(job.job_id))['result.json'])), job.result);
    assert.equal(await rig.cluster.logs(job.job_id), `${followed.join('\n')}\n`);
    const { metrics } = await rig.client.job(job.job_id).metrics();
    assert.deepEqual(metrics.square ?? [], seriesIn(followed), `the series of ${job.job_id}`);
    rig.count('counter', [job]);
  }
};
