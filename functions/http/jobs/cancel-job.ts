import { Job } from '../../../shared/contracts/job.js';
import { hasEnded } from '../../../shared/contracts/states.js';
import { conflict } from '../../api-error.js';
import { cancelAndRecord } from '../../changes/job-changes.js';
import { route } from '../../route.js';
import { answerWithChanged } from './changed-job.js';
import { findJob, jobNotFound } from './find-job.js';

export const cancelJob = route({
  method: 'delete',
  path: '/jobs/{id}',
  summary: 'Cancel a job',
  roles: ['user'],
  responses: { 202: Job },
  async handle(input, deps) {
    const job = await findJob(input, deps);
    const reply = await cancelAndRecord(deps, job);
    if (reply.status === 'gone') throw jobNotFound(job.job_id);
    if (reply.status !== 'wrong_state') return answerWithChanged(deps, job.job_id);
    throw hasEnded(reply.state)
      ? conflict('job_ended', `The job has already ended: it is ${reply.state}.`)
      : conflict('wrong_state', 'The job was retried meanwhile. Cancel it again if you still want to.');
  },
});
