import { z } from 'zod';
import { randomToken } from '../../../shared/contracts/ids.js';
import { Job } from '../../../shared/contracts/job.js';
import { conflict } from '../../api-error.js';
import { changeAndRecord } from '../../changes/job-changes.js';
import { route } from '../../route.js';
import { retryJob as requeue } from '../../state/jobs/retry-job.js';
import { textParameter } from '../requests/query.js';
import { unreviewedBy } from '../views/review-view.js';
import { answerWithChanged } from './changed-job.js';
import { checkpointNotFound, findJob, jobNotFound } from './find-job.js';

export const retryJob = route({
  method: 'post',
  path: '/jobs/{id}/retry',
  summary: 'Requeue a failed or cancelled job with its dependents, and ask again for reviews that expired',
  roles: ['user'],
  query: z.object({
    checkpoint: textParameter.describe('Resume from this one instead of the latest').optional(),
  }),
  responses: { 202: Job },
  async handle(input, deps) {
    const job = await findJob(input, deps);
    const { job_id, round = 0 } = job;
    const request = {
      job_id,
      round,
      operation: randomToken(),
      unreviewed_by: unreviewedBy(job),
      checkpoint_id: input.query.checkpoint,
    };
    const reply = await changeAndRecord(deps, job_id, () => requeue(deps.redis, request));
    switch (reply.status) {
      case 'done':
        return answerWithChanged(deps, job_id);
      case 'gone':
        throw jobNotFound(job_id);
      case 'no_checkpoint':
        throw checkpointNotFound(job_id, input.query.checkpoint);
      case 'not_resumable':
        throw conflict(
          'not_resumable',
          'That checkpoint is what a stopped script left, and may be torn. Choose an earlier one.',
        );
      case 'dependency_failed':
        throw conflict(
          'dependency_failed',
          `Retry its dependency instead, which revives this job too: ${reply.error}`,
        );
      case 'wrong_state':
        throw conflict(
          'wrong_state',
          `Only a FAILED or CANCELLED job can be retried, or a QUEUED one whose review expired, and this one is ${reply.state}.`,
        );
    }
  },
});
