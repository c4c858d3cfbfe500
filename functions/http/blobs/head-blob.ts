import { z } from 'zod';
import { ApiError } from '../../api-error.js';
import { BlobPins } from '../../changes/blob-pins.js';
import { route } from '../../route.js';
import { filenameParameter } from '../requests/query.js';
import { blobHashOf, blobPath } from './blob-path.js';

export const headBlob = route({
  method: 'head',
  path: '/blobs/{sha256}',
  summary: 'Whether a blob is there already, and under this name if one is given',
  roles: ['user'],
  parameters: blobPath,
  query: z.object({ filename: filenameParameter.optional() }),
  responses: { 200: null },
  handle: (input, deps) =>
    BlobPins.during(deps, input.caller, async (pins) => {
      const blob = await pins.find(blobHashOf(input));
      if (!blob || blob.filename !== (input.query.filename ?? blob.filename))
        throw new ApiError(404, 'blob_not_found', 'There is no such blob.');
      // The client will now skip its upload.
      await pins.release('found');
      return { status: 200, headers: { 'content-length': String(blob.bytes) } };
    }),
});
