import { Review } from '../../../shared/contracts/review.js';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { conflict } from '../../api-error.js';
import { route } from '../../route.js';
import { reviewView } from '../views/review-view.js';
import { findJob } from './find-job.js';
import { ownAttempt } from './reviewer.js';

export const getReview = route({
  method: 'get',
  path: '/jobs/{id}/review',
  summary: "A job's name and sender, and the time left to review it or how that review ended",
  roles: WORKER_ROLES,
  responses: { 200: Review },
  async handle(input, deps) {
    const job = await findJob(input, deps);
    const own = await ownAttempt(input.caller, job, deps);
    if (!own) throw conflict('wrong_state', 'The job has not been given to a worker.');
    return { status: 200, json: reviewView(job, own) };
  },
});
