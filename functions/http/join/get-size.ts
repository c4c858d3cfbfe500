import { z } from 'zod';
import { route } from '../../route.js';
import { inWorkersScope, keyQuery } from './store-scope.js';

export const getSize = route({
  method: 'get',
  path: '/join/store/size',
  summary: "For joined workers: an object's length, or null if there is none",
  roles: ['worker'],
  query: keyQuery,
  responses: { 200: z.object({ size: z.int().nullable() }) },
  async handle({ query: { key } }, { store }) {
    return { status: 200, json: { size: await inWorkersScope('read', key, () => store.size(key)) } };
  },
});
