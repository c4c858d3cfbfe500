import { rmSync } from 'node:fs';
import { expect } from 'vitest';
import type { Cluster } from '../../support/cluster.js';
import { fakeGpus } from '../../support/fake-gpus.js';
import { Gate } from '../../support/scripts.js';
import { until } from '../../support/until.js';
import { type Pool, testsOnOneCluster, untilWorker } from './pool.js';

const test = testsOnOneCluster({ env: { BATON_MAX_WORKER_LOSSES: '0', BATON_DRAIN_SECONDS: '120' } });

const ASKED = 'os.path.exists(asked) and (os.remove(asked) or True)';
const WAYS = {
  'a SIGTERM handler': 'if stopping: save(); sys.exit(0)',
  'BATON_SAVE_FILE and a commit': `if ${ASKED}: save(); commit()`,
  'commits of its own': 'if step % 2 == 0: save(); commit()',
};

/** Trains until it is moved, and then takes one more step. A step is shorter than the rest that shows a save's end. */
function training(afterStep: string) {
  return `
import os, pathlib, signal, sys, time
os.chdir(os.environ["OUTPUT_DIR"])
asked, committed = os.environ["BATON_SAVE_FILE"], pathlib.Path(os.environ["BATON_COMMIT_FILE"])
files, stopping, saves = [pathlib.Path("model.pt"), pathlib.Path("optimizer.pt")], [], []
if ${afterStep.includes('stopping') ? 'True' : 'False'}: signal.signal(signal.SIGTERM, lambda *_: stopping.append(1))
def save():
    saves.append(step)
    for file in files: file.write_text(str(step)); time.sleep(0.05)
def commit():
    committed.touch()
    while committed.exists(): pass
[step] = {int(file.read_text()) if file.exists() else 0 for file in files}
print("process", os.getpid())
while True:
    time.sleep(0.3)
    step += 1
    print("step", step)
    if os.environ.get("BATON_RESUMED"): break
    ${afterStep}`;
}

async function expectEachStepOnce(cluster: Cluster, id: string) {
  const job = await cluster.untilJob(id, 'COMPLETED');
  const steps = (await cluster.logs(id)).match(/^step \d+$/gm) ?? [];
  expect(steps).toEqual(steps.map((_, index) => `step ${index + 1}`));
  expect(job.attempts).toMatchObject([{ outcome: 'drained' }, { outcome: 'completed' }]);
  return job;
}

async function startAtDesk(pool: Pool, training_script: string) {
  const busy = new Gate();
  const command = `if [ -e ${busy.path} ]; then echo the desk is in use; exit 1; fi`;
  const worker = await pool.startWorker({
    args: ['--available-when', command],
    env: { BATON_HEARTBEAT_SECONDS: '0.1' },
  });
  return {
    busy,
    worker,
    id: await pool.submit({ training_script, env: { WORKER_PID: String(worker.pid) } }),
  };
}

for (const [way, afterStep] of Object.entries(WAYS)) {
  test.concurrent(`--available-when hands off a script with ${way}, which repeats no step`, async ({
    cluster,
    pool,
  }) => {
    const { busy, worker, id } = await startAtDesk(pool, training(afterStep));
    await cluster.untilLog(id, 'step 1');
    busy.open();

    const { waiting_reason } = await cluster.untilJob(id, 'QUEUED');
    expect(waiting_reason).toContain('not available: the desk is in use');
    expect(await untilWorker(cluster, worker.id, 'set_aside')).toMatchObject({
      problem: 'not available: the desk is in use',
    });
    rmSync(busy.path);
    const { attempts } = await expectEachStepOnce(cluster, id);
    expect(attempts[0].reason).toBe('its worker is not available: the desk is in use');
  });
}

/** For a script that only heeds BATON_SAVE_FILE. Its step after the second save never ends, so speed plays no part. */
async function handOffAskingTwice(cluster: Cluster, pool: Pool, secondSave: string) {
  const moving = new Gate();
  const afterStep = `if os.path.exists("${moving.path}") and os.path.exists(asked):
        if saves: ${secondSave}; signal.pause()
        os.remove(asked); save()`;
  const { busy, id } = await startAtDesk(pool, training(afterStep));
  await cluster.untilLog(id, 'step 1');
  busy.open();
  await cluster.untilLog(id, 'The script runs on until it next saves');
  moving.open();
  const { checkpoint } = await cluster.untilJob(id, 'QUEUED');
  rmSync(busy.path);
  await expectEachStepOnce(cluster, id);
  return checkpoint;
}

test.concurrent('with BATON_SAVE_FILE alone, a script is ended before its second save has rested', async ({
  cluster,
  pool,
}) => {
  expect(await handOffAskingTwice(cluster, pool, 'os.remove(asked); save()')).toMatchObject({
    warnings: [expect.stringContaining('stopped as soon as it looked like the save before')],
  });
});

test.concurrent('that save is kept also if the worker stood still for as long as it would wait', async ({
  cluster,
  pool,
}) => {
  const send = (signal: string) => `os.kill(int(os.environ["WORKER_PID"]), signal.${signal})`;
  const frozen = `${send('SIGSTOP')}; os.remove(asked); save(); time.sleep(2); ${send('SIGCONT')}`;
  await handOffAskingTwice(cluster, pool, frozen);
});

test.concurrent('a worker whose command is missing takes no job, and says why', async ({ cluster, pool }) => {
  await pool.startWorker({ args: ['--available-when', 'no-such-program'] });
  expect(await cluster.job(await pool.submit('pass'))).toMatchObject({
    waiting_reason: expect.stringMatching(/--available-when command cannot be run: .*no-such-program/),
  });
});

test.concurrent("somebody's work on a job's GPU moves the job, but its own and a browser's do not", async ({
  cluster,
  pool,
}) => {
  const machine = fakeGpus([{}, {}]);
  const worker = await pool.startWorker({ env: { ...machine.env, BATON_HEARTBEAT_SECONDS: '0.1' } });
  const id = await pool.submit({ training_script: training(WAYS['a SIGTERM handler']), gpus: 1 });
  const firstPid = Number(/process (\d+)/.exec(await cluster.untilLog(id, 'step 1'))?.[1]);
  const processes = { python: 19_000, '/usr/lib/firefox/firefox': 400 };
  for (const utilization of [80, 90, 100]) {
    machine.set([{ firstPid, processes, utilization, usedMib: 20_000 }, {}]);
    const gpu = async () => (await untilWorker(cluster, worker.id, 'busy'))?.gpus[0];
    await until(async () => (await gpu())?.utilization === utilization, 'another reading');
    expect((await gpu())?.skipped).toBeNull();
  }
  machine.set([{ firstPid, processes: { ...processes, blender: 3000 } }, {}]);

  const { attempts } = await expectEachStepOnce(cluster, id);
  expect(attempts[0].reason).toMatch(/^its GPU 0 is in use outside Baton \(process \d+\)$/);
});
