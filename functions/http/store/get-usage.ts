import { z } from 'zod';
import { StoreUsage } from '../../../shared/contracts/store-usage.js';
import { route } from '../../route.js';
import { namedOwner } from '../jobs/named-owner.js';
import { textParameter, wholeParameter } from '../requests/query.js';
import { UsageSurvey } from './usage-survey.js';

export const getUsage = route({
  method: 'get',
  path: '/store/usage',
  summary:
    "What the store holds, by user, job and blob. A user sees only their own jobs, and those jobs' blobs.",
  roles: ['user'],
  query: z.object({
    owner: textParameter.describe("For an admin: only this user's").optional(),
    limit: wholeParameter(1, 10_000)
      .describe('How many of the largest jobs and blobs are listed')
      .default(20),
  }),
  responses: { 200: StoreUsage },
  async handle({ query: { owner, limit }, caller, signal }, deps) {
    // Whoever knows a blob's hash can read it, so a user must not see the others.
    const only = caller.role === 'admin' ? owner && namedOwner(caller, owner) : caller.name;
    return { status: 200, json: await new UsageSurvey(deps, only, limit, signal).run() };
  },
});
