// No zod here: the dashboard and client commands import this file.
import { formatDuration } from '../runtime/units.js';
import type { Review } from './review.js';

/** How the `reason` of an attempt starts if its review expired. Its `outcome` is `rejected`, as after a refusal. */
const NOT_REVIEWED = 'nobody reviewed it';

export function wasNotReviewed(attempt: { outcome?: string | null; reason?: string | null }): boolean {
  return attempt.outcome === 'rejected' && Boolean(attempt.reason?.startsWith(NOT_REVIEWED));
}

export function timeLeft({ seconds_left }: Review): string {
  return `${formatDuration(Math.floor(seconds_left ?? 0) * 1000)} left`;
}

export function reviewedWorkers({ worker_id, worker_ids }: Review): string {
  return worker_ids?.join(', ') ?? worker_id;
}

/** Where a review stands, in a sentence for the reviewer. */
export function describeReview(review: Review): string {
  const { status, reason } = review;
  const workers = reviewedWorkers(review);
  switch (status) {
    case 'waiting':
      return `It waits for review on ${workers}: ${timeLeft(review)}.`;
    case 'approved':
      return `It was approved to run on ${workers}${reason ? `, but ${reason}` : ''}.`;
    case 'rejected':
      return `It was rejected, and is never given to ${workers} again.`;
    case 'expired':
      return `It did not run on ${workers}: ${reason}. Its sender can ask again with "baton retry".`;
    case 'withdrawn':
      return `It no longer waits for review on ${workers}: ${reason}.`;
  }
}
