import { z } from 'zod';
import { JobList } from '../../../shared/contracts/job.js';
import { JOB_STATES } from '../../../shared/contracts/states.js';
import { route } from '../../route.js';
import { listJobIds } from '../../state/jobs/list-job-ids.js';
import { readJobs } from '../../state/jobs/read-jobs.js';
import { textParameter, wholeParameter } from '../requests/query.js';
import { viewJobs } from '../views/job-view.js';
import { namedOwner } from './named-owner.js';

const upperCased = (text: unknown): unknown => (typeof text === 'string' ? text.toUpperCase() : text);

export const listJobs = route({
  method: 'get',
  path: '/jobs',
  summary: 'List jobs, newest first',
  roles: ['user'],
  query: z.object({
    state: z.preprocess(upperCased, z.enum(JOB_STATES, `must be one of ${JOB_STATES.join(', ')}`)).optional(),
    group: textParameter.optional(),
    owner: textParameter.describe("For admins: only this user's jobs").optional(),
    q: textParameter.describe('Words, each of which is part of its name, group or id').optional(),
    name: textParameter.describe('The whole name').optional(),
    id_prefix: textParameter.optional(),
    limit: wholeParameter(1, 1000).default(100),
    cursor: z
      .string()
      .regex(/^(\d+:)?[a-z][0-9a-z]{13}$/, 'must be the next_cursor of an earlier answer')
      .optional(),
  }),
  responses: { 200: JobList },
  async handle({ query, caller }, deps) {
    const { state, group, q, name, id_prefix, limit, cursor } = query;
    const own = caller.role === 'user' ? caller.name : undefined;
    const whose = query.owner ? namedOwner(caller, query.owner) : own;
    const owner = whose === null ? '' : whose;
    const page = await listJobIds(
      deps.redis,
      { state, group, owner, search: name, words: q, id_prefix },
      limit,
      cursor,
    );
    const jobs = (await readJobs(deps.redis, page.job_ids)).filter(
      (job) => (!state || job.state === state) && (name === undefined || job.name === name),
    );
    return { status: 200, json: { jobs: await viewJobs(deps, jobs), next_cursor: page.cursor ?? null } };
  },
});
