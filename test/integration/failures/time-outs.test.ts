import { expect } from 'vitest';
import { Baton } from '../../../shared/client/baton.js';
import { WaitTimeout } from '../../../shared/client/errors.js';
import { isAlive } from '../../support/test-process.js';
import { until } from '../../support/until.js';
import { readMetrics, testsOnOneCluster, untilWorker } from './pool.js';
import { TickingJob } from './ticking-job.js';

const test = testsOnOneCluster({ store: 's3', env: { BATON_STOP_GRACE_SECONDS: '0.5' } });

const TIMED_OUT = { error_code: 'timed_out', result: null, attempts: [{ outcome: 'timed_out' }] };

test.concurrent('a job that runs too long fails, its script is stopped, and the worker lives', async ({
  cluster,
  pool,
}) => {
  await pool.startWorker();
  const id = await pool.submit({
    attempt_timeout_seconds: 4,
    training_script: `
import os, signal, time
signal.signal(signal.SIGTERM, lambda *_: print("not yet"))
print("process", os.getpid())
while True: time.sleep(1)
`,
  });
  const job = await cluster.untilJob(id, 'FAILED');
  expect(job).toMatchObject({ ...TIMED_OUT, error: expect.stringContaining('timed out') });

  await cluster.untilJob(await pool.submit('pass'), 'COMPLETED');
  const log = await cluster.logs(id);
  expect(log).toMatch(/The job timed out: stopping the script\nnot yet\n.*so it is killed/);
  expect(isAlive(Number(/process (\d+)/.exec(log)?.[1]))).toBe(false);
});

test.concurrent('it fails though its worker is frozen, and the late result is dropped', async ({
  cluster,
  pool,
}) => {
  const [worker, script] = [await pool.startWorker(), new TickingJob()];
  const id = await pool.submit({ ...script.request, attempt_timeout_seconds: 4 });
  await script.untilTrained(0);
  worker.freeze();
  await cluster.untilJob(id, 'FAILED');
  script.letGo();
  await script.untilGone();

  worker.thaw();
  await untilWorker(cluster, worker.id, 'idle');
  const job = await cluster.job(id);
  expect(job).toMatchObject({ ...TIMED_OUT, state: 'FAILED', checkpoint: { resumable: false } });
});

test.concurrent('the time ends when the script exits, however long the last upload takes', async ({
  cluster,
  pool,
}) => {
  const [{ link }, script] = [await pool.startWorkerBehindProxy('store'), new TickingJob()];
  const id = await pool.submit({ ...script.request, attempt_timeout_seconds: 5 });
  await script.untilTrained(0);
  link.stall();
  script.letGo();
  const startedAt = Date.parse((await cluster.job(id)).attempts[0]?.started_at ?? '');
  await until(() => Date.now() > startedAt + 6500, 'the deadline to pass');

  await link.heal();
  await script.expectUndisturbed(cluster, id);
});

test.concurrent("a client's own wait running out fails nothing", async ({ cluster, pool }) => {
  await pool.startWorker();
  const script = new TickingJob();
  const id = await pool.submit(script.request);
  await script.untilTrained(0);
  const handle = new Baton({ url: cluster.url, token: cluster.token }).job(id);
  await expect(handle.result({ timeoutSeconds: 0.2 })).rejects.toThrow(WaitTimeout);
  await script.expectUndisturbed(cluster, id);
});

test('the metrics count the time-outs above', async ({ cluster }) => {
  const failed = await cluster.json<{ jobs: unknown[] }>('GET', '/jobs?state=FAILED');
  expect(await readMetrics(cluster)).toMatchObject({
    timeouts_total: failed.jobs.length,
    'attempts_total{outcome="timed_out"}': failed.jobs.length,
  });
});
