import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';
import { decodeSnapshot, type RawSnapshot } from '../snapshot.js';

interface Extras {
  has_secrets: boolean;
  /** One of the dependencies it waits for. */
  waits_for?: string;
  waits_for_count: number;
  /** When its review expires, while it waits for one. */
  review_deadline?: number;
}

export type LiveJob = JobSnapshot & Extras & { read_at: number };

const JOBS_PER_CALL = 100;
const run = scriptBeside<
  { job_ids: string[] },
  { now: number; jobs: (Extras & { snapshot: RawSnapshot })[] }
>(import.meta.url);

/** Those of the jobs that exist, in the order asked for. */
export async function readJobs(redis: Redis, ids: string[]): Promise<LiveJob[]> {
  const found: LiveJob[] = [];
  for (let start = 0; start < ids.length; start += JOBS_PER_CALL) {
    const { now, jobs } = await run(redis, { job_ids: ids.slice(start, start + JOBS_PER_CALL) });
    for (const { snapshot, ...extras } of luaList(jobs))
      found.push({ ...decodeSnapshot(snapshot), ...extras, read_at: now });
  }
  return found;
}

export async function readJob(redis: Redis, id: string): Promise<LiveJob | undefined> {
  return (await readJobs(redis, [id]))[0];
}
