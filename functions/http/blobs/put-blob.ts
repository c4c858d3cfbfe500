import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { z } from 'zod';
import { layout } from '../../../shared/storage/layout.js';
import { ApiError } from '../../api-error.js';
import { BlobPins, deletedMeanwhile } from '../../changes/blob-pins.js';
import { route } from '../../route.js';
import { nameBlob } from '../../state/records/blobs.js';
import { limitedBody } from '../requests/limited-body.js';
import { filenameParameter } from '../requests/query.js';
import { blobHashOf, blobPath } from './blob-path.js';

/** Fails in place of its end, so that the store never makes wrong bytes visible. */
async function* verified(chunks: AsyncIterable<Buffer>, expected: string): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) {
    hash.update(chunk);
    yield chunk;
  }
  const actual = hash.digest('hex');
  if (actual !== expected)
    throw new ApiError(
      400,
      'hash_mismatch',
      `The body's SHA-256 is ${actual}, not the one in the path. Nothing was kept.`,
    );
}

export const putBlob = route({
  method: 'put',
  path: '/blobs/{sha256}',
  summary: 'Upload a project folder, dataset or model once, for any number of jobs',
  roles: ['user'],
  parameters: blobPath,
  query: z.object({ filename: filenameParameter.optional() }),
  body: 'binary',
  responses: {
    200: z.object({ ref: z.string(), filename: z.string() }),
    201: z.object({ ref: z.string(), filename: z.string() }),
  },
  async handle(input, deps) {
    const { store, settings } = deps;
    const sha256 = blobHashOf(input);
    const chunks = limitedBody(input, {
      bytes: settings.maxDatasetBytes,
      variable: 'BATON_MAX_DATASET_SIZE',
    });
    return BlobPins.during(deps, input.caller, async (pins) => {
      const existing = await pins.find(sha256);
      const body = Readable.from(verified(chunks, sha256), { objectMode: false });
      const sizeHint = Number(input.headers['content-length']) || undefined;
      await (existing ? finished(body.resume()) : store.put(layout.blob(sha256), body, { sizeHint }));

      // The upload may have outlasted its pin.
      const named = await pins.find(sha256);
      if (!named && (await store.size(layout.blob(sha256))) === null) throw deletedMeanwhile(sha256);
      const filename = input.query.filename ?? named?.filename ?? 'blob';
      if (filename !== named?.filename) await nameBlob(store, sha256, filename);
      await pins.release(existing ? 'found' : 'stored');
      return { status: existing ? 200 : 201, json: { ref: `sha256:${sha256}`, filename } };
    });
  },
});
