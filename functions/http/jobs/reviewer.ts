import { type AttemptMember, membersOf } from '../../../shared/contracts/job-state.js';
import { describeReview } from '../../../shared/contracts/review-words.js';
import { isWorkerRole } from '../../../shared/contracts/states.js';
import { ApiError } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { Caller } from '../../route.js';
import { readWorker } from '../../state/fleet/read-workers.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import { reachesWorker } from '../fleet/own-workers.js';
import { type Reviewed, reviewView } from '../views/review-view.js';

const ATTEMPTS_SEARCHED = 20;

async function isOwn(caller: Caller, member: AttemptMember, { redis }: Deps): Promise<boolean> {
  if (!isWorkerRole(caller.role)) return true;
  const worker = await readWorker(redis, member.worker_id);
  // The id of a worker that has left may since have gone to somebody else's.
  return reachesWorker(caller, worker) && worker?.incarnation === member.incarnation;
}

/** The job's latest attempt that the caller may review. For a worker's token, that is one on its own workers. */
export async function ownAttempt(caller: Caller, job: LiveJob, deps: Deps): Promise<Reviewed | undefined> {
  for (const attempt of job.attempts.slice(-ATTEMPTS_SEARCHED).reverse()) {
    const all = membersOf(attempt);
    const areOwn = await Promise.all(all.map((member) => isOwn(caller, member, deps)));
    const members = all.filter(({ rank }) => areOwn[rank]);
    if (members.length > 0) return { attempt, members };
  }
  if (!isWorkerRole(caller.role)) return undefined;
  throw new ApiError(403, 'forbidden', 'This token may review only the jobs on its own workers.');
}

/**
 * A worker's token may read and decide on a job only while that job is on one of its workers. Gives the ranks of
 * those, or undefined for a caller who speaks for all.
 */
export async function requireOnOwnWorker(
  caller: Caller,
  job: LiveJob,
  deps: Deps,
): Promise<number[] | undefined> {
  const own = isWorkerRole(caller.role) ? await ownAttempt(caller, job, deps) : undefined;
  if (!own || (job.hold === 'active' && job.fence === own.attempt.fence))
    return own?.members.map(({ rank }) => rank);
  const why = describeReview(reviewView(job, own));
  throw new ApiError(403, 'forbidden', `The job is no longer on a worker of this token. ${why}`);
}
