import { z } from 'zod';
import { membersOf } from '../../../shared/contracts/job-state.js';
import { Review } from '../../../shared/contracts/review.js';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { route } from '../../route.js';
import { readWorkers } from '../../state/fleet/read-workers.js';
import { readJobs } from '../../state/jobs/read-jobs.js';
import { reachesWorker } from '../fleet/own-workers.js';
import { reviewView } from '../views/review-view.js';

export const listReviews = route({
  method: 'get',
  path: '/reviews',
  summary: "List the jobs that wait for the caller's review, the most urgent first",
  roles: WORKER_ROLES,
  responses: { 200: z.object({ reviews: z.array(Review) }) },
  async handle({ caller }, { redis }) {
    const workers = (await readWorkers(redis, 'live')).filter(
      (worker) => worker.profile.require_approval && reachesWorker(caller, worker),
    );
    const workerIds = new Set(workers.map(({ worker_id }) => worker_id));
    const jobIds = new Set(workers.flatMap(({ taken }) => taken.map(({ job_id }) => job_id)));
    const reviews = (await readJobs(redis, [...jobIds])).flatMap((job) => {
      const attempt = job.state === 'PENDING_REVIEW' ? job.attempts.at(-1) : undefined;
      const members = attempt ? membersOf(attempt).filter(({ worker_id }) => workerIds.has(worker_id)) : [];
      const review = attempt && members.length > 0 ? reviewView(job, { attempt, members }) : undefined;
      return review?.status === 'waiting' ? [review] : [];
    });
    reviews.sort((a, b) => (a.seconds_left ?? 0) - (b.seconds_left ?? 0));
    return { status: 200, json: { reviews } };
  },
});
