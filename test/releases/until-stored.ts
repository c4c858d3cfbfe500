import { Redis } from 'ioredis';
import type { Cluster } from '../support/cluster.js';
import { until } from '../support/until.js';

/** A change reaches the store a moment after Redis, and only then survives the loss of Redis. */
export async function untilStored(cluster: Cluster): Promise<void> {
  const redis = new Redis(cluster.redis.url, { protocol: 2 });
  await until(
    async () => (await redis.exists('baton:unrecorded', 'baton:unstored-logs')) === 0,
    'every record and log to be in the store',
  ).finally(() => redis.disconnect());
}
