import { afterAll, beforeAll, expect, test } from 'vitest';
import { QueueEvents } from '../../../shared/queues/events.js';
import { connectRedis, untilConnected } from '../../../shared/queues/redis.js';
import { Outage } from '../../../shared/runtime/errors.js';
import { outlastOutage } from '../../../shared/runtime/waiting.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { buildRelease, FORMAT_1, TODAY } from '../../support/release.js';
import { until } from '../../support/until.js';

const builds = [
  { ...TODAY, command: 'pause', state: 'paused' },
  { ...(await buildRelease(FORMAT_1)), command: 'cordon', state: 'cordoned' },
];

let cluster: Cluster;
let rig: HandlerRig;
beforeAll(async () => {
  [cluster, rig] = await Promise.all([
    startCluster({ workers: 0, env: { BATON_LEGACY_JOIN: 'true' } }),
    startHandlerRig(),
  ]);
});
afterAll(() => Promise.all([cluster.stop(), rig.stop()]));

test.concurrent.for(builds)('a worker of $name is still $state long after it was stopped', async (build) => {
  const id = build.command;
  const redis = connectRedis(cluster.redis.url, rig.deps.settings, rig.deps.log);
  await untilConnected(redis);
  const start = () => cluster.startWorker({ id, main: build.main, args: ['--label', `name=${id}`] });
  const worker = await start();
  await cluster.ok('POST', `/workers/${id}/${build.command}`);
  expect(await worker.terminate()).toMatchObject({ code: 0 });
  await redis.zadd('baton:workers:departed', 'XX', 0, id);
  await new QueueEvents(redis, rig.deps.log).sweep('stale-recovery');
  await until(async () => !(await redis.exists(`baton:worker:${id}`)), 'the worker to be forgotten');
  const job = await cluster.submit({ command: ['true'], worker_labels: { name: id } });

  await start();
  const { workers } = await cluster.json('GET', '/workers');
  expect(workers).toContainEqual(expect.objectContaining({ worker_id: id, state: build.state }));
  expect(await cluster.job(job)).toMatchObject({ attempts: [] });
  await cluster.ok('POST', `/workers/${id}/resume`);
  await cluster.untilJob(job, 'COMPLETED');
  redis.disconnect();
});

test('a control plane keeps no queue open for each worker that it has ever sent a job', async () => {
  const events = new QueueEvents(rig.redis, rig.deps.log);
  const ids = Array.from({ length: 1000 }, (_, number) => `w${number}`);
  const send = (id: string) => events.assignment(id, { job_id: 'job', fence: '1-a', rank: 0 });
  // More at once than stay open, but not all: opening them blocks this process, until its connection times out.
  for (let from = 0; from < ids.length; from += 200) await Promise.all(ids.slice(from, from + 200).map(send));
  // Each open queue listens to the connection.
  expect(rig.redis.listenerCount('ready')).toBeLessThan(200);
  expect(await rig.redis.keys('baton:queue:worker-*:wait')).toHaveLength(ids.length);
});

test('a fleet that loses Redis at once does not try again in step', async () => {
  const delays = Array.from({ length: 1000 }, () => rig.redis.options.retryStrategy?.(100) as number);
  expect(Math.max(...delays) / Math.min(...delays)).toBeGreaterThan(2);

  // Tries are made in the order of their pauses, so equal pauses would keep the order.
  const numbers = Array.from({ length: 100 }, (_, number) => number);
  const tries: number[] = [];
  const failOnce = async (number: number) => {
    if (tries.push(number) <= numbers.length) throw new Outage('away');
  };
  await Promise.all(
    numbers.map((number) => outlastOutage(() => failOnce(number), new AbortController().signal)),
  );
  expect(tries.slice(numbers.length)).not.toEqual(numbers);
});
