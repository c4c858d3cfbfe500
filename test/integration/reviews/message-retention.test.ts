import { Queue } from 'bullmq';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { startConsumers } from '../../../functions/host/consumers.js';
import { QueueEvents } from '../../../shared/queues/events.js';
import { MESSAGES_KEPT_MS, QUEUE_PREFIX } from '../../../shared/queues/names.js';
import { duplicateRedis, untilConnected } from '../../../shared/queues/redis.js';
import { Outage } from '../../../shared/runtime/errors.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { until } from '../../support/until.js';

let rig: HandlerRig;
let events: QueueEvents;
beforeAll(async () => {
  rig = await startHandlerRig();
  events = new QueueEvents(rig.redis, rig.deps.log);
});
afterEach(() => vi.useRealTimers());
afterAll(() => rig?.stop());

const attemptOf = (number: number) => ({
  job_id: `a${String(number).padStart(13, '0')}`,
  fence: '1-0123456789ab',
});

test("results are kept under their jobs' ids, even those of a first-release worker, which asks to keep 20", async () => {
  const consumers = startConsumers({ ...rig.deps, events });
  const attempts = Array.from({ length: 30 }, (_, number) => attemptOf(number));
  const asReleased = new Queue('result', { connection: rig.redis, prefix: QUEUE_PREFIX });
  for (const attempt of attempts.slice(0, 25)) await events.result(attempt);
  for (const attempt of attempts.slice(25))
    await asReleased.add('result', { format: 1, ...attempt }, { removeOnComplete: 20 });
  const queue = events.queue('result');
  await until(async () => (await queue.getCompletedCount()) >= attempts.length, 'all results to be handled');
  const ids = (await queue.getCompleted()).map(({ id }) => id);
  expect(ids.sort()).toEqual(attempts.map(({ job_id }) => `${job_id}-1`));
  await Promise.all([asReleased.close(), ...consumers.map((consumer) => consumer.close())]);
});

test('assignments outlast their worker, and are cleared an hour after the last one', async () => {
  for (const workerId of ['gone', 'idle']) {
    await events.assignment(workerId, { ...attemptOf(1), rank: 0 });
    expect(await events.takeAssignments(workerId)).toHaveLength(1);
  }
  const tidy = async () => {
    await events.removeWorkerQueue('gone');
    await events.clearIdleQueues(async (workerId) => workerId === 'idle');
    return (await rig.redis.keys('baton:queue:*:a0*-1')).length;
  };
  const before = (await rig.redis.keys('baton:queue:*:a0*-1')).length;
  vi.setSystemTime(Date.now() + MESSAGES_KEPT_MS - 60_000);
  expect(await tidy()).toBe(before);
  expect(await events.recentlyUsed()).toContain('worker-gone');

  vi.setSystemTime(Date.now() + 60_001);
  expect(await tidy()).toBe(0);
  expect(await rig.redis.keys('baton:queue:worker-gone:*')).toEqual([]);
  expect(await events.recentlyUsed()).toEqual([]);
});

test('losing Redis during the upkeep of queues is an outage, which the log does not call an error', async () => {
  const redis = duplicateRedis(rig.redis);
  await untilConnected(redis);
  const cutOff = new QueueEvents(redis, rig.deps.log);
  await rig.redis.zadd('baton:queues:last-used', 1, 'worker-long-gone');
  const loseRedis = async () => {
    redis.disconnect();
    return false;
  };
  await expect(cutOff.clearIdleQueues(loseRedis)).rejects.toThrow(Outage);
  await expect(cutOff.clearIdleQueues(loseRedis)).rejects.toThrow(Outage);
  await expect(cutOff.removeWorkerQueue('gone')).rejects.toThrow(Outage);
  await expect(cutOff.scheduleSweeps(30_000)).rejects.toThrow(Outage);
  await expect(cutOff.recentlyUsed()).rejects.toThrow(Outage);
});
