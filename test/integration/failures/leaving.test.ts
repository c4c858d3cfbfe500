import { expect } from 'vitest';
import { largeSaver, storedSaveOf } from '../../support/large-saver.js';
import { AwsMock } from '../../support/metadata-services.js';
import { Gate } from '../../support/scripts.js';
import { startSlowLink } from '../../support/slow-link.js';
import { until } from '../../support/until.js';
import { testsOnOneCluster, untilWorker } from './pool.js';

const test = testsOnOneCluster({ joined: true });
const EXITED = { code: 0, signal: null };

test.concurrent("on AWS's warning, two jobs' last saves cross a slow link, whatever SIGTERMs come", async ({
  cluster,
  pool,
  onTestFinished,
}) => {
  const [aws, gate] = [await new AwsMock().start(), new Gate()];
  // As a proxy, it refuses requests for the mock.
  const link = await startSlowLink({ delayMs: 0, mbit: 8, mbitPerConnection: 8 }, [cluster.join?.port ?? 0]);
  onTestFinished(() => void [aws.stop(), link.stop()]);
  const worker = await pool.startWorker({
    args: ['--notice', 'aws', '--slots', '2'],
    // The two saves need 2 s.
    env: { ...link.env, BATON_NOTICE_URL: aws.url, BATON_DRAIN_SECONDS: '1' },
  });
  const ids = await Promise.all([1, 2].map(() => pool.submit(largeSaver(1e6, gate))));
  for (const id of ids) await cluster.untilJob(id, (job) => job.checkpoint);

  aws.interrupt('terminate');
  for (const id of ids) await cluster.untilLog(id, 'saving');
  worker.signal('SIGTERM');
  await untilWorker(cluster, worker.id, 'draining');
  worker.signal('SIGTERM');
  gate.open();

  const reason = 'its worker got a warning that AWS will terminate this spot instance';
  expect(await worker.exited).toEqual(EXITED);
  for (const id of ids) {
    expect((await cluster.untilJob(id, 'QUEUED')).attempts).toMatchObject([{ outcome: 'drained', reason }]);
    expect(await storedSaveOf(cluster, id)).toBe('late');
    expect(await cluster.logs(id)).toContain(`This job is being handed off: ${reason}`);
  }
});

test.concurrent("AWS's advice cordons a worker, until an admin resumes it or it starts again", async ({
  cluster,
  pool,
  onTestFinished,
}) => {
  const aws = await new AwsMock().start();
  onTestFinished(() => aws.stop());
  const env = { BATON_NOTICE_URL: aws.url };
  const advised = { id: 'advised', args: ['--notice', 'aws'], env };
  const first = await pool.startWorker(advised);
  aws.adviseRebalance();
  await untilWorker(cluster, first.id, 'cordoned');
  await cluster.ok('POST', `/workers/${first.id}/resume`);
  const goal = aws.requests.length + 4;
  await until(() => aws.requests.length > goal, 'the advice to be heard again');
  await cluster.untilJob(await pool.submit({ command: ['true'] }), 'COMPLETED');
  await first.kill();

  await (await pool.startWorker(advised)).until(() => untilWorker(cluster, first.id, 'cordoned'), 'a cordon');
  await cluster.worker(first.id).kill();
  // Without the flag.
  const unasked = await new AwsMock().start();
  onTestFinished(() => unasked.stop());
  unasked.interrupt('terminate');
  await pool.startWorker({ id: first.id, env: { BATON_NOTICE_URL: unasked.url } });
  await cluster.untilJob(await pool.submit({ command: ['true'] }), 'COMPLETED');
  expect(unasked.requests).toEqual([]);
});

test.concurrent('an idle worker exits, also while the head is away', async ({ pool }) => {
  const env = { BATON_CONNECT_TIMEOUT_SECONDS: '60' };
  const { link, worker } = await pool.startWorkerBehindProxy('control plane', env, ['--exit-when-idle', '1']);
  link.refuse();
  expect(await worker.exited).toEqual(EXITED);
  expect(worker.stderr).toContain('this worker leaves, after 1 s without a job');
});

test.concurrent.for([
  ['--deadline', '3s', 'its deadline has come'],
  ['--exit-when-idle', '0.1', 'it has not reached the control plane'],
] as const)('%s also ends a worker that never reaches the head', async ([flag, value, why], { cluster }) => {
  const { link, env } = await cluster.startLinkProxy();
  link.refuse();
  const { code, stderr } = await cluster
    .cli(['worker', flag, value], { env: { ...env, BATON_CONNECT_TIMEOUT_SECONDS: '0.2' } })
    .finally(() => link.stop());
  expect(stderr).toContain(why);
  expect(code).toBe(0);
});

test.concurrent('a deadline that has passed is an error', async ({ cluster }) => {
  const { code, stderr } = await cluster.cli(['worker', '--deadline', '2020-01-01T00:00:00Z']);
  expect(stderr).toMatch(/--deadline must be in the future \(it is now .+\), not "2020-01-01T00:00:00Z"/);
  expect(code).not.toBe(0);
});
