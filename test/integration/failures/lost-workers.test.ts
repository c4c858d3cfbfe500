import { expect } from 'vitest';
import { until } from '../../support/until.js';
import { scratchIn } from '../../support/worker-machines.js';
import { readMetrics, testsOnOneCluster, untilWorker } from './pool.js';
import { TickingJob } from './ticking-job.js';

const test = testsOnOneCluster({ env: { BATON_MIN_LEASE_SECONDS: '3', BATON_LEASE_SECONDS: '3' } });

test.concurrent('a job fails once it loses more workers in a row than it may', async ({ cluster, pool }) => {
  const [first, script] = [await pool.startWorker(), new TickingJob()];
  const id = await pool.submit({ ...script.request, max_worker_losses: 1 });
  await script.untilTrained(0);
  const second = await first.restart();
  await script.untilTrained(0, 2);
  await second.kill();

  const job = await cluster.untilJob(id, 'FAILED');
  expect(job).toMatchObject({
    error_code: 'worker_lost',
    attempts: [{ outcome: 'lost' }, { outcome: 'lost' }],
  });
  expect(job.error).toMatch(/^worker lost while running this job .*max_worker_losses is 1/);
  expect(job.attempts[1]?.reason).toBe('its worker disconnected');
  await Promise.all([script.untilGone(1), script.untilGone(2)]);
});

test.concurrent('a new save resets the count of lost workers, and a growing log does not', async ({
  cluster,
  pool,
}) => {
  let worker = await pool.startWorker();
  const id = await pool.submit({
    max_worker_losses: 1,
    checkpoint_interval_seconds: 0.5,
    training_script: `
import os, time
os.chdir(os.environ["OUTPUT_DIR"])
epoch = os.environ["BATON_EPOCH"]
if int(epoch) <= 2:
    open("model.pt", "w").write(epoch)
log = open("train.log", "a", buffering=1)
while True:
    print("alive", file=log)
    time.sleep(0.1)
`,
  });
  for (const epoch of [1, 2, 3]) {
    const job = await cluster.untilJob(id, (job) => job.error || job.checkpoint?.epoch === epoch);
    expect(job.error).toBeNull();
    worker = await worker.restart();
  }
  expect(await cluster.untilJob(id, 'FAILED')).toMatchObject({ error_code: 'worker_lost', epoch: 3 });
});

test.concurrent('a second process under one id takes over at once, and the first exits', async ({
  cluster,
  pool,
}) => {
  const [old, script] = [await pool.startWorker(), new TickingJob()];
  const id = await pool.submit(script.request);
  await script.untilTrained(0);
  await pool.startWorker({ id: old.id, workDir: old.workDir });

  await old.exited;
  expect(old.output).toContain('another process has started under this id');
  await script.untilGone(1);
  await script.untilTrained(0, 2);
  script.letGo();
  expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({
    result: { epoch: 2 },
    attempts: [{ outcome: 'lost', reason: 'its worker was restarted' }, { worker_id: old.id }],
  });
});

test.concurrent('a worker that returns before its job was taken keeps it, uncharged', async ({
  cluster,
  pool,
}) => {
  const { worker, link } = await pool.startWorkerBehindProxy('control plane');
  const script = new TickingJob();
  const id = await pool.submit({ ...script.request, max_worker_losses: 1 });
  await script.untilTrained(0);

  for (const [leave, comeBack] of [
    [() => worker.freeze(), () => worker.thaw()],
    [link.refuse, link.heal],
  ] as const) {
    leave();
    await cluster.untilJob(id, 'QUEUED');
    await comeBack();
    await cluster.untilJob(id, 'RUNNING');
  }
  await script.expectUndisturbed(cluster, id);
  expect((await readMetrics(cluster)).reclaimed_attempts_total).toBeGreaterThanOrEqual(2);
});

test.concurrent('a host that is cut off loses its job, stops the script when it hears so, and rejoins', async ({
  cluster,
  pool,
}) => {
  const { worker, link } = await pool.startWorkerBehindProxy('control plane', {
    BATON_CONNECT_TIMEOUT_SECONDS: '2',
  });
  const script = new TickingJob({ savesEveryTicks: 5 });
  const id = await pool.submit(script.request);
  await cluster.untilSaved(id, 5);
  await pool.startWorker();

  link.stall();
  await script.untilTrained(0, 2);
  await untilWorker(cluster, worker.id, undefined);
  // It cannot know that it has been replaced, so it trains on.
  await script.untilTrained(0.2, 1);
  await link.heal();
  await script.untilGone(1);

  const next = await cluster.untilJob(await pool.submit('pass'), 'COMPLETED');
  expect(next.worker_id).toBe(worker.id);
  script.letGo();
  const job = await cluster.untilJob(id, 'COMPLETED');
  expect(job).toMatchObject({ result: { epoch: 2 }, checkpoint: { epoch: 2 } });
  expect(job.attempts[0]?.outcome).toBe('lost');
  expect(job.attempts[0]?.fenced_writes).toBeGreaterThan(0);
  expect((await cluster.logs(id)).split('Attempt 2')[1]).not.toContain('tick 1.');
  expect((await readMetrics(cluster)).recovery_seconds_count).toBeGreaterThan(0);
  await until(() => scratchIn(worker.workDir).length === 0, 'the scratch folders to go');
});

test.concurrent('an old attempt is fenced also when the new one runs on the same worker', async ({
  cluster,
  pool,
}) => {
  const worker = await pool.startWorker({ args: ['--slots', '2'] });
  const script = new TickingJob({ savesEveryTicks: 5 });
  const id = await pool.submit(script.request);
  await cluster.untilSaved(id, 5);
  const standIn = await pool.startWorker();
  worker.freeze();
  await script.untilTrained(0, 2);
  await standIn.terminate();

  worker.thaw();
  await script.untilTrained(0, 3);
  await script.untilGone(1);
  script.letGo();
  const job = await cluster.untilJob(id, 'COMPLETED');
  expect(job).toMatchObject({ worker_id: worker.id, result: { epoch: 3 }, checkpoint: { epoch: 3 } });
  expect(job.attempts.map(({ outcome }) => outcome)).toEqual(['lost', 'drained', 'completed']);
  expect(job.attempts[0]?.fenced_writes).toBeGreaterThan(0);
  expect((await cluster.logs(id)).split('Attempt 2')[1]).not.toContain('tick 1.');
});

test.concurrent('connections that drop again and again, with replies lost, move nothing', async ({
  cluster,
  pool,
}) => {
  const { link } = await pool.startWorkerBehindProxy('control plane');
  const script = new TickingJob({ savesEveryTicks: 5 });
  const id = await pool.submit(script.request);
  await script.untilTrained(0);
  await pool.startWorker();

  for (let drop = 0; drop < 6; drop++) {
    link.stallReplies();
    await script.untilTrained(0.1);
    link.cut();
    await link.heal();
    await cluster.untilLog(id, `tick 1.${script.ticks() + 6}\n`);
  }
  await script.expectUndisturbed(cluster, id);
});
