import type { Job } from '../../../shared/contracts/job.js';
import type { AttemptState } from '../../../shared/contracts/job-state.js';
import type { Review } from '../../../shared/contracts/review.js';
import { wasNotReviewed } from '../../../shared/contracts/review-words.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';

/** The workers that the job is kept from only because nobody reviewed it there in time. */
export function unreviewedBy({ rejected_by, attempts }: LiveJob): string[] {
  return (rejected_by?.split(',') ?? []).filter((workerId) =>
    wasNotReviewed(attempts.findLast(({ worker_id }) => worker_id === workerId) ?? {}),
  );
}

function statusOf(attempt: AttemptState): Pick<Review, 'status' | 'reason'> {
  const { running_at, outcome, reason } = attempt;
  if (running_at) return { status: 'approved', reason: null };
  if (!outcome) return { status: 'waiting', reason: null };
  if (wasNotReviewed(attempt)) return { status: 'expired', reason: reason ?? null };
  if (outcome === 'rejected') return { status: 'rejected', reason: null };
  return { status: 'withdrawn', reason: outcome === 'cancelled' ? 'it was cancelled' : (reason ?? outcome) };
}

export function reviewView(job: LiveJob, attempt: AttemptState): Review {
  const { status, reason } = statusOf(attempt);
  const leftMs = Math.max(0, (job.review_deadline ?? 0) - job.read_at);
  return {
    job_id: job.job_id,
    name: job.name ?? null,
    submitted_by: job.owner ?? null,
    worker_id: attempt.worker_id,
    status,
    reason,
    seconds_left: status === 'waiting' ? leftMs / 1000 : null,
  };
}

/** The job that a guest has just reviewed, without what it says of other jobs, workers and attempts. */
export function guestsJobView(job: Job, epoch: number | undefined): Job {
  return {
    ...job,
    attempts: job.attempts.filter((attempt) => attempt.epoch === epoch),
    worker_id: job.epoch === epoch ? job.worker_id : null,
    ...{ group: null, depends_on: [], waiting_reason: null, unreviewed_by: [], warnings: [] },
    ...{ error: null, error_code: null, exit_code: null, result: null, strays: null, log_lines: 0 },
    ...{ checkpoint: null, checkpoint_key: null, checkpoint_age_seconds: null, checkpoint_problem: null },
  };
}
