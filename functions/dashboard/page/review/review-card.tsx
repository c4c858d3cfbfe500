import type { JSX } from 'preact';
import type { Review } from '../../../../shared/contracts/review.js';
import { reviewedWorkers, timeLeft } from '../../../../shared/contracts/review-words.js';
import { send } from '../api/requests.js';
import { Action } from '../parts/action.js';
import { Request } from './request.js';

/** A job that waits for review: what it runs, and the buttons. */
export function ReviewCard({ review }: { review: Review }): JSX.Element {
  const { job_id: id, worker_ids } = review;
  const workers = reviewedWorkers(review);
  const decisions = (
    <span class="buttons">
      <span class="muted" role="timer">
        {timeLeft(review)}
      </span>
      <Action
        label="Reject"
        tone="danger"
        hint="Requeue it, never again to this worker"
        done={`You rejected the job. It is never given to ${workers} again.`}
        run={() => send('POST', `jobs/${id}/reject`)}
      />
      <Action
        label="Approve"
        tone="primary"
        done={`You approved the job. It runs on ${workers}${worker_ids ? ' once all its nodes have their approval' : ''}.`}
        run={() => send('POST', `jobs/${id}/approve`)}
      />
    </span>
  );
  return <Request id={id} decisions={decisions} />;
}
