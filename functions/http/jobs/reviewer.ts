import type { AttemptState } from '../../../shared/contracts/job-state.js';
import { describeReview } from '../../../shared/contracts/review-words.js';
import { isWorkerRole } from '../../../shared/contracts/states.js';
import { ApiError } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { Caller } from '../../route.js';
import { readWorker } from '../../state/fleet/read-workers.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import { reachesWorker } from '../fleet/own-workers.js';
import { reviewView } from '../views/review-view.js';

const ATTEMPTS_SEARCHED = 20;

/** The job's latest attempt that the caller may review. For a worker's token, that is one on its own workers. */
export async function ownAttempt(
  caller: Caller,
  job: LiveJob,
  { redis }: Deps,
): Promise<AttemptState | undefined> {
  if (!isWorkerRole(caller.role)) return job.attempts.at(-1);
  for (const attempt of job.attempts.slice(-ATTEMPTS_SEARCHED).reverse()) {
    const worker = await readWorker(redis, attempt.worker_id);
    // The id of a worker that has left may since have gone to somebody else's.
    if (reachesWorker(caller, worker) && worker?.incarnation === attempt.incarnation) return attempt;
  }
  throw new ApiError(403, 'forbidden', 'This token may review only the jobs on its own workers.');
}

/** A worker's token may read and decide on a job only while that job is on one of its workers. */
export async function requireOnOwnWorker(caller: Caller, job: LiveJob, deps: Deps): Promise<void> {
  const attempt = isWorkerRole(caller.role) ? await ownAttempt(caller, job, deps) : undefined;
  if (!attempt || (job.hold === 'active' && job.fence === attempt.fence)) return;
  const why = describeReview(reviewView(job, attempt));
  throw new ApiError(403, 'forbidden', `The job is no longer on a worker of this token. ${why}`);
}
