import type { JSX } from 'preact';
import type { Review } from '../../../../shared/contracts/review.js';
import { reviewedWorkers, timeLeft } from '../../../../shared/contracts/review-words.js';
import { revealedName } from '../../../../shared/runtime/revealed.js';
import { Card } from '../parts/layout.js';
import { jobLink } from '../parts/navigation.js';

export function WaitingReviews({ reviews }: { reviews: Review[] }): JSX.Element {
  return (
    <Card title="Waiting for your review">
      <ul class="reviews">
        {reviews.map((review) => (
          <li key={review.job_id}>
            <strong class="clip">{revealedName(review.name ?? review.job_id)}</strong>
            <span class="muted">
              sent by {review.submitted_by ?? 'an admin'} to {reviewedWorkers(review)}
            </span>
            <span class="buttons">
              <span class="badge warn">{timeLeft(review)}</span>
              <a class="button primary" href={jobLink(review.job_id)}>
                Review
              </a>
            </span>
          </li>
        ))}
      </ul>
    </Card>
  );
}
