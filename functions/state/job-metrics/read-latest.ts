import type { LatestMetrics } from '../../../shared/contracts/metrics.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';

export interface Latest {
  /** Of so many lines of the log. */
  read: number;
  metrics: LatestMetrics;
}

const JOBS_PER_CALL = 100;
const run = scriptBeside<{ job_ids: string[] }, { jobs: { read: number; latest: string }[] }>(
  import.meta.url,
);

export async function readLatest(redis: Redis, ids: string[]): Promise<Map<string, Latest>> {
  const found = new Map<string, Latest>();
  for (let start = 0; start < ids.length; start += JOBS_PER_CALL) {
    const job_ids = ids.slice(start, start + JOBS_PER_CALL);
    for (const [index, { read, latest }] of (await run(redis, { job_ids })).jobs.entries())
      found.set(job_ids[index] as string, { read, metrics: JSON.parse(latest) });
  }
  return found;
}
