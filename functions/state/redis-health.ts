import { type Redis, reachRedis } from '../../shared/queues/redis.js';

export interface RedisFault {
  problem: string;
  remedy: string;
}

/** What is wrong with how this Redis is set up. INFO is used because managed services forbid CONFIG. */
export async function redisFaults(redis: Redis): Promise<RedisFault[]> {
  const info = await reachRedis(redis, () => redis.info());
  const field = (name: string): string => new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1] ?? '';
  const faults: RedisFault[] = [];
  if (Number.parseInt(field('redis_version'), 10) < 7) {
    faults.push({
      problem: `Redis is version ${field('redis_version')}`,
      remedy: 'Use Redis 7 or later, or Valkey.',
    });
  }
  if (field('cluster_enabled') === '1') {
    faults.push({
      problem: 'Redis runs in cluster mode',
      remedy: 'Use a single Redis, or Sentinel for failover.',
    });
  }
  if (field('aof_enabled') !== '1') {
    faults.push({
      problem: 'Redis has no append-only file, so a restart loses secrets and the last lines of logs',
      remedy: 'Set "appendonly yes" and "appendfsync always".',
    });
  }
  if (field('maxmemory_policy') !== 'noeviction') {
    faults.push({
      problem: `Redis may evict jobs (maxmemory-policy is ${field('maxmemory_policy')})`,
      remedy: 'Set "maxmemory-policy noeviction".',
    });
  }
  return faults;
}
