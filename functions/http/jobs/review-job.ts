import { Job } from '../../../shared/contracts/job.js';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { conflict } from '../../api-error.js';
import { type Route, route } from '../../route.js';
import { reviewJob } from '../../state/jobs/review-job.js';
import { guestsJobView } from '../views/review-view.js';
import { answerWithChanged } from './changed-job.js';
import { findJob, jobNotFound } from './find-job.js';
import { requireOnOwnWorker } from './reviewer.js';

function review(decision: 'approve' | 'reject', summary: string): Route {
  return route({
    method: 'post',
    path: `/jobs/{id}/${decision}`,
    summary,
    roles: WORKER_ROLES,
    responses: { 202: Job },
    async handle(input, deps) {
      const job = await findJob(input, deps);
      const ranks = await requireOnOwnWorker(input.caller, job, deps);
      const { job_id, fence, state } = job;
      const reply =
        fence && state === 'PENDING_REVIEW'
          ? await reviewJob(deps.redis, { job_id, fence, ranks, approve: decision === 'approve' })
          : ({ status: 'wrong_state', state } as const);
      if (reply.status === 'gone') throw jobNotFound(job_id);
      if (reply.status === 'wrong_state')
        throw conflict('wrong_state', `The job is not waiting for this review: it is ${reply.state}.`);
      if (reply.status === 'not_asked')
        throw conflict(
          'wrong_state',
          "The job waits for the review of other nodes, not of this token's workers.",
        );
      const answer = await answerWithChanged(deps, job_id);
      if (input.caller.role !== 'guest') return answer;
      return { ...answer, json: guestsJobView(answer.json as Job, job.epoch) };
    },
  });
}

export const approveJob = review('approve', 'Let a job that waits for review run');
export const rejectJob = review('reject', 'Requeue a job that waits for review, never again to that worker');
