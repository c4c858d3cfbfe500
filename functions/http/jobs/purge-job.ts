import { z } from 'zod';
import { conflict } from '../../api-error.js';
import { purgeAndRecord } from '../../changes/job-changes.js';
import { route } from '../../route.js';
import { findJob, jobNotFound } from './find-job.js';

export const purgeJob = route({
  method: 'post',
  path: '/jobs/{id}/purge',
  summary: 'Delete an ended job and its data',
  roles: ['user'],
  responses: { 202: z.object({ job_id: z.string(), status: z.literal('purged') }) },
  async handle(input, deps) {
    const job = await findJob(input, deps);
    const reply = await purgeAndRecord(deps, job);
    if (reply.status === 'gone') throw jobNotFound(job.job_id);
    if (reply.status === 'wrong_state')
      throw conflict('wrong_state', `The job is ${reply.state}. Cancel it, or let it end, first.`);
    if (reply.status === 'needed')
      throw conflict(
        'job_needed',
        `The unfinished job ${reply.by} depends on it. Cancel that, or let it end, first.`,
      );
    await deps.events.sweep('clean-up');
    return { status: 202, json: { job_id: job.job_id, status: 'purged' } };
  },
});
