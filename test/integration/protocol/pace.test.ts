import { expect, test } from 'vitest';
import { Heartbeats } from '../../../workers/agent/heartbeats.js';
import { silentLog } from '../../support/access.js';
import { linkTo, OFFER } from '../../support/protocol-worker.js';
import { until } from '../../support/until.js';
import { Rig } from './rig.js';

const rig = new Rig({ BATON_MIN_LEASE_SECONDS: '20' });
const OWN_INTERVAL_MS = 1000;

/** As if this many other workers had joined. */
async function fleetOf(count: number) {
  const others = Array.from({ length: count }, (_, n) => [Date.now() + 600_000, `other-${n}`]);
  await rig.redis.zadd('baton:workers:paced', ...others.flat());
}

const leaseEnd = async (jobId: string) => Number(await rig.redis.zscore('baton:deadlines:lease', jobId));

test('a large fleet of joined workers beats less often, and its leases allow for that and for reconnecting', async () => {
  const worker = await rig.startWorker(linkTo(rig.admin), {}, 'w', OWN_INTERVAL_MS);
  await fleetOf(199);
  expect((await worker.beat()).interval_ms).toBe(OWN_INTERVAL_MS);
  await fleetOf(999);
  expect((await worker.beat()).interval_ms).toBe(5000);

  await fleetOf(9999);
  await worker.beat();
  const before = Date.now();
  const { job_id } = await rig.run(worker);
  expect(await leaseEnd(job_id)).toBeGreaterThanOrEqual(before + 90_000);
  expect((await worker.beat()).interval_ms).toBe(15_000);
  expect(await leaseEnd(job_id)).toBeGreaterThanOrEqual(before + 90_000);
});

test("a worker's loop takes up the pace that it is told", async () => {
  const link = linkTo(rig.admin);
  const worker = await rig.startWorker(link, {}, 'looping', OWN_INTERVAL_MS);
  const describe = () => ({ ...worker.heartbeatWith([]), offer: OFFER });
  const heartbeats = new Heartbeats(link, { describe, hear() {}, replaced() {} }, silentLog);
  await fleetOf(9999);
  const heard = heartbeats.beatAndWait();
  void heartbeats.keepBeating(OWN_INTERVAL_MS);
  await heard.finally(() => heartbeats.stop());
  expect(heartbeats.slowdown).toBe(15);
});

test('a worker that came back first keeps its job while the rest of the fleet reconnects', async () => {
  const resumedAt = Date.now() - 1;
  await rig.redis.del('baton:workers:paced');
  await rig.redis.hset('baton:ledger', 'api_resumed_at', resumedAt);
  const worker = await rig.startWorker(linkTo(rig.admin), {}, 'early', OWN_INTERVAL_MS);
  const { job_id } = await rig.run(worker);
  await worker.beat();

  await fleetOf(9999);
  await rig.redis.zadd('baton:deadlines:lease', resumedAt, job_id);
  await until(async () => (await leaseEnd(job_id)) !== resumedAt, 'the sweep to look at the lease');
  expect(await leaseEnd(job_id)).toBe(resumedAt + 60_000);
});
