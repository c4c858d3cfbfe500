import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { type Reply, scriptBeside } from '../script.js';
import { encodeSnapshot, type RawSnapshot } from '../snapshot.js';

export interface RestoredJob {
  job_id: string;
  snapshot?: JobSnapshot;
  purged_revision?: number;
  /** The sweep had yet to clean up after its last change. */
  has_leftovers?: boolean;
  /** How many lines of its log are in the store. */
  log_stored?: number;
}

type Result = Reply<'done' | 'not_leader'>;

const run = scriptBeside<
  { generation: string; jobs: (Omit<RestoredJob, 'snapshot'> & { snapshot?: RawSnapshot })[] },
  Result
>(import.meta.url);

export function restoreJobs(redis: Redis, generation: string, jobs: RestoredJob[]): Promise<Result> {
  return run(redis, {
    generation,
    jobs: jobs.map((job) => ({ ...job, snapshot: job.snapshot && encodeSnapshot(job.snapshot) })),
  });
}
