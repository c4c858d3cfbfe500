import { z } from 'zod';
import { StateCounts } from '../../../shared/contracts/job.js';
import { route } from '../../route.js';
import { countJobs } from '../../state/jobs/count-jobs.js';

export const getCounts = route({
  method: 'get',
  path: '/counts',
  summary: "Count everyone's jobs by state",
  roles: [],
  responses: { 200: z.object({ counts: StateCounts }) },
  handle: async (_input, { redis }) => ({ status: 200, json: { counts: await countJobs(redis) } }),
});
