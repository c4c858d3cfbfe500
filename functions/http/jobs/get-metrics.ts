import { z } from 'zod';
import { JobMetrics } from '../../../shared/contracts/metrics.js';
import { route } from '../../route.js';
import { waitParameter } from '../requests/query.js';
import { viewMetrics } from '../views/metrics-view.js';
import { findJob, jobNotFound } from './find-job.js';

export const getMetrics = route({
  method: 'get',
  path: '/jobs/{id}/metrics',
  summary: 'The series of the numbers that a job printed',
  roles: ['user'],
  query: z.object({
    wait: waitParameter
      .describe('Spend up to this many seconds on lines that have not been read yet')
      .default(20),
  }),
  responses: { 200: JobMetrics },
  async handle(input, deps) {
    const job = await findJob(input, deps);
    const endsAt = performance.now() + input.query.wait * 1000;
    const json = await viewMetrics(deps, job, { endsAt, signal: input.signal });
    if (!json) throw jobNotFound(job.job_id);
    return { status: 200, json };
  },
});
