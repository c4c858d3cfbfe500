import type { Job } from '../../../shared/contracts/job.js';
import type { AttemptMember, AttemptState } from '../../../shared/contracts/job-state.js';
import type { Review } from '../../../shared/contracts/review.js';
import { wasNotReviewed } from '../../../shared/contracts/review-words.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';

/** An attempt, and those of its members that one reviewer speaks for. */
export interface Reviewed {
  attempt: AttemptState;
  members: AttemptMember[];
}

function wasRejectedOn(workerId: string, attempt: AttemptState): boolean {
  if (!attempt.members) return attempt.worker_id === workerId;
  return attempt.members.some(({ worker_id, review }) => worker_id === workerId && review === 'rejected');
}

/** The workers that the job is kept from only because nobody reviewed it there in time. */
export function unreviewedBy({ rejected_by, attempts }: LiveJob): string[] {
  return (rejected_by?.split(',') ?? []).filter((workerId) =>
    wasNotReviewed(attempts.findLast((attempt) => wasRejectedOn(workerId, attempt)) ?? {}),
  );
}

/** Of several members, those whose review matters most to their reviewer. */
function membersConcerned({ members }: Reviewed): AttemptMember[] {
  const groups = ['rejected', 'waiting', 'approved'].map((stage) =>
    members.filter(({ review }) => review === stage),
  );
  return groups.find((group) => group.length > 0) ?? members;
}

function statusOf(attempt: AttemptState, member: AttemptMember): Pick<Review, 'status' | 'reason'> {
  const { running_at, outcome, reason, members } = attempt;
  if (running_at) return { status: 'approved', reason: null };
  if (!outcome && (!members || member.review === 'waiting')) return { status: 'waiting', reason: null };
  if (!outcome) return { status: 'approved', reason: 'it waits for the review of another node' };
  if (outcome === 'rejected' && wasRejectedOn(member.worker_id, attempt))
    return wasNotReviewed(attempt)
      ? { status: 'expired', reason: reason ?? null }
      : { status: 'rejected', reason: null };
  return { status: 'withdrawn', reason: outcome === 'cancelled' ? 'it was cancelled' : (reason ?? outcome) };
}

export function reviewView(job: LiveJob, reviewed: Reviewed): Review {
  const { attempt } = reviewed;
  const concerned = membersConcerned(reviewed);
  const first = concerned[0] as AttemptMember;
  const { status, reason } = statusOf(attempt, first);
  const leftMs = Math.max(0, (job.review_deadline ?? 0) - job.read_at);
  return {
    job_id: job.job_id,
    name: job.name ?? null,
    submitted_by: job.owner ?? null,
    worker_id: first.worker_id,
    ...(attempt.members && { worker_ids: concerned.map(({ worker_id }) => worker_id) }),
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
    ...{ metrics: {}, unread_lines: 0, last_output_at: null },
  };
}
