import type { JSX } from 'preact';
import type { Review } from '../../../../shared/contracts/review.js';
import { describeReview, reviewedWorkers } from '../../../../shared/contracts/review-words.js';
import type { Worker } from '../../../../shared/contracts/worker.js';
import { revealedName } from '../../../../shared/runtime/revealed.js';
import { usePolled } from '../api/polling.js';
import { Empty } from '../parts/layout.js';
import { useTitle } from '../parts/navigation.js';
import { Request } from './request.js';
import { ReviewCard } from './review-card.js';

const TONES: Partial<Record<Review['status'], string>> = { approved: 'good', expired: 'warn' };

/** A job as the owner of its worker sees it: what it runs, but not its log or output. */
export function ReviewerPage({ id }: { id: string }): JSX.Element | null {
  const { value: review, refusal } = usePolled<Review>(`jobs/${id}/review`, 1000);
  const workers = usePolled<{ workers: Worker[] }>('workers', 1500).value?.workers;
  const title = review?.name ? revealedName(review.name) : id;
  const back = <a href="#/workers">Show your workers</a>;
  useTitle(title);
  if (refusal) {
    return (
      <Empty title="This job cannot be shown">
        <p>{refusal}</p>
        {back}
      </Empty>
    );
  }
  if (!review) return null;
  const { status, worker_id } = review;
  const worker = workers?.find((each) => each.worker_id === worker_id);
  const isRunning = status === 'approved' && worker?.jobs.includes(id);
  const needsNoReview = status === 'approved' && worker && !worker.require_approval;
  return (
    <>
      <div class="heading">
        <h1>{title}</h1>
        {review.name && <code class="muted">{id}</code>}
        <span class="muted">
          sent by {review.submitted_by ?? 'an admin'} to {reviewedWorkers(review)}
        </span>
      </div>
      {status === 'waiting' ? (
        <ReviewCard review={review} />
      ) : (
        <p class={`note ${TONES[status] ?? ''}`}>
          {needsNoReview ? `${worker_id} runs jobs without a review.` : describeReview(review)} {back}
        </p>
      )}
      {isRunning && <Request id={id} />}
    </>
  );
}
