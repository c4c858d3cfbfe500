import { Readable } from 'node:stream';
import { route } from '../../route.js';
import { limitedBody } from '../requests/limited-body.js';
import { wholeParameter } from '../requests/query.js';
import { inWorkersScope, keyQuery } from './store-scope.js';

export const putObject = route({
  method: 'put',
  path: '/join/store/object',
  summary: 'For joined workers: store an object, all or nothing',
  roles: ['worker'],
  query: keyQuery.extend({ size_hint: wholeParameter(0, Number.MAX_SAFE_INTEGER).optional() }),
  body: 'binary',
  responses: { 204: null },
  async handle(input, { store }) {
    const { key, size_hint: sizeHint } = input.query;
    const chunks = limitedBody(input, { bytes: Number.POSITIVE_INFINITY, variable: '' });
    await inWorkersScope('write', key, () =>
      store.put(key, Readable.from(chunks, { objectMode: false }), { sizeHint, signal: input.signal }),
    );
    return { status: 204 };
  },
});
