import { z } from 'zod';
import { ProjectListing } from '../../../shared/contracts/review.js';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { route } from '../../route.js';
import { textParameter, wholeParameter } from '../requests/query.js';
import { findProject } from './find-project.js';

export const listProject = route({
  method: 'get',
  path: '/jobs/{id}/project',
  summary: "List the files of a job's project, by path",
  roles: ['user', ...WORKER_ROLES],
  query: z.object({
    q: textParameter.describe('Part of a path').optional(),
    limit: wholeParameter(1, 1000).default(1000),
    cursor: z
      .string()
      .regex(/^\d{1,9}$/, 'must be the next_cursor of an earlier answer')
      .optional(),
  }),
  responses: { 200: ProjectListing },
  async handle(input, deps) {
    const { q = '', limit, cursor = '0' } = input.query;
    const all = await (await findProject(input, deps)).files();
    const matching = all.filter(({ path }) => path.toLowerCase().includes(q.toLowerCase()));
    const end = Number(cursor) + limit;
    const listing: ProjectListing = {
      files: matching.slice(Number(cursor), end).map(({ position: _, ...file }) => file),
      total: matching.length,
      next_cursor: end < matching.length ? String(end) : null,
    };
    return { status: 200, json: listing };
  },
});
