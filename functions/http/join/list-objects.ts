import { z } from 'zod';
import type { StoredObject } from '../../../shared/storage/store.js';
import { route } from '../../route.js';
import { textParameter } from '../requests/query.js';
import { inWorkersScope } from './store-scope.js';

async function* asLines(objects: AsyncIterable<StoredObject>): AsyncGenerator<string> {
  for await (const { key, size } of objects) yield `${JSON.stringify({ key, size })}\n`;
}

export const listObjects = route({
  method: 'get',
  path: '/join/store/objects',
  summary: 'For joined workers: the key and size of each object below a prefix, one JSON line each',
  roles: ['worker'],
  query: z.object({ prefix: textParameter }),
  responses: { 200: ['application/x-ndjson'] },
  async handle({ query: { prefix } }, { store }) {
    const objects = await inWorkersScope('list', prefix, async () => store.list(prefix));
    return { status: 200, headers: { 'content-type': 'application/x-ndjson' }, stream: asLines(objects) };
  },
});
