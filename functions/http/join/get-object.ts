import { route } from '../../route.js';
import { wholeParameter } from '../requests/query.js';
import { inWorkersScope, keyQuery } from './store-scope.js';

const offset = wholeParameter(0, Number.MAX_SAFE_INTEGER).optional();

export const getObject = route({
  method: 'get',
  path: '/join/store/object',
  summary: 'For joined workers: an object, or its bytes from start up to end',
  roles: ['worker'],
  query: keyQuery.extend({ start: offset, end: offset }),
  responses: { 200: ['application/octet-stream'] },
  async handle({ query: { key, start = 0, end }, signal }, { store }) {
    const range = end === undefined ? undefined : { start, end };
    const stream = await inWorkersScope('read', key, () => store.get(key, { range, signal }));
    return { status: 200, headers: { 'content-type': 'application/octet-stream' }, stream };
  },
});
