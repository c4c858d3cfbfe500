import { z } from 'zod';
import { Job } from '../../../shared/contracts/job.js';
import { hasEnded, type JobState } from '../../../shared/contracts/states.js';
import { route } from '../../route.js';
import { longPoll } from '../requests/long-poll.js';
import { waitParameter } from '../requests/query.js';
import { viewJob } from '../views/job-view.js';
import { findJob } from './find-job.js';

export const getJob = route({
  method: 'get',
  path: '/jobs/{id}',
  summary: 'Get a job',
  roles: ['user'],
  query: z.object({ wait: waitParameter.optional() }),
  responses: { 200: Job },
  async handle(input, deps) {
    const first = await findJob(input, deps);
    const job = await longPoll({
      first,
      seconds: input.query.wait ?? 0,
      signal: input.signal,
      everyMs: 1000,
      read: () => findJob(input, deps),
      isFinal: ({ state }) => hasEnded(state),
      listen: (onNews) =>
        deps.wakeUps.onJob(first.job_id, (state) => (!state || hasEnded(state as JobState)) && onNews()),
    });
    return { status: 200, json: await viewJob(deps, job, { needsResult: input.query.wait !== undefined }) };
  },
});
