import { randomBytes } from 'node:crypto';
import { insertJobs } from '../../functions/state/submissions/insert-jobs.js';
import { jobIdOf } from '../../shared/contracts/ids.js';
import { initialSnapshot } from '../../shared/contracts/job-state.js';
import { SUBMISSION_FORMAT, type Submission } from '../../shared/contracts/submission.js';
import type { Redis } from '../../shared/queues/redis.js';

const JOBS_PER_SCRIPT = 200;

/** Puts jobs in Redis alone, for a benchmark that runs none of them. Their objects would take minutes to store. */
export async function queueInRedis(
  redis: Redis,
  count: number,
  jobNumbered: (n: number) => Pick<Submission, 'owner' | 'spec'>,
): Promise<void> {
  const request = { id: randomBytes(12).toString('hex'), jobs: count, idempotency_hash: null };
  const first = Date.now() * 1000;
  const snapshotOf = (n: number) =>
    initialSnapshot({
      format: SUBMISSION_FORMAT,
      job_id: jobIdOf(request.id, n),
      order: first + n,
      request,
      ...jobNumbered(n),
    });
  for (let start = 0; start < count; start += JOBS_PER_SCRIPT) {
    const length = Math.min(JOBS_PER_SCRIPT, count - start);
    await insertJobs(
      redis,
      Array.from({ length }, (_, n) => ({ snapshot: snapshotOf(start + n) })),
    );
  }
}
