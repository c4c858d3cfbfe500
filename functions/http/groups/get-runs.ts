import { Comparison } from '../../../shared/contracts/comparison.js';
import { route } from '../../route.js';
import { viewComparison } from '../views/comparison-view.js';
import { findGroupJobs, groupIdOf, groupPath, ownerQuery } from './find-group.js';

export const getRuns = route({
  method: 'get',
  path: '/groups/{name}/runs',
  summary: "A group's jobs side by side: the settings that differ, their latest metrics and their results",
  roles: ['user'],
  parameters: groupPath,
  query: ownerQuery,
  responses: { 200: Comparison },
  async handle(input, deps) {
    const { jobs, leftOut } = await findGroupJobs(deps, groupIdOf(input, input.query.owner), input.caller);
    return { status: 200, json: { ...(await viewComparison(deps, jobs)), left_out: leftOut } };
  },
});
