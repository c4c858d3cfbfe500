// The calls with which a joined worker reaches the store. A "part" is S3's, and a "piece" is what one call can carry.
import { z } from 'zod';
import { KIB, MIB } from '../runtime/units.js';
import { fenced, Task } from './task.js';

/** Up to this size, an object travels inside a message: a presigned URL would only add round trips. */
export const SMALL_OBJECT_BYTES = 64 * KIB;
/** With the rest of its message, a piece stays within the 1 MiB that nginx allows by default. */
export const MOST_PIECE_BYTES = MIB - 16 * KIB;
export const MOST_RANGE_BYTES = 2 * MIB;
/** S3's own limit. */
export const MOST_PARTS = 10_000;
/** The control plane holds a part in memory while it joins its pieces. */
export const MOST_JOINED_PART_BYTES = 32 * MIB;
export const PARTS_PER_GRANT = 32;
/** Well within the lifetime of a presigned URL. */
export const GRANT_LASTS_MS = 300_000;

const size = z.int().min(0);
const sha256 = z.string().regex(/^[0-9a-f]{64}$/);
const url = z.string().max(16 * KIB);
const uploadId = z.string().regex(/^[!-~]{1,1024}$/);
const etag = z.string().regex(/^[!-~]{1,80}$/);
const partNumber = z.int().min(1).max(MOST_PARTS);
const pieceNumber = z.int().min(1).max(10_000_000);
const bytes = z.instanceof(Buffer).refine(({ length }) => length <= MOST_PIECE_BYTES, 'are too many');
const object = z.object({ task: Task, key: z.string().max(256) });

/** All that the worker has sent of an object. */
export const Sent = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('parts'),
    upload_id: uploadId,
    etags: z.array(etag).min(1).max(MOST_PARTS),
  }),
  z.object({ kind: z.literal('pieces'), count: pieceNumber, sha256 }),
]);
export type Sent = z.infer<typeof Sent>;

/** `pending`: ask again. `lost`: the store no longer has what was sent, so send it again, in pieces. */
export const UploadState = z.enum(['stored', 'pending', 'lost']);
export type UploadState = z.infer<typeof UploadState>;

/** A small object comes as `content`. A larger one has a `url` if the store is S3. */
export const ReadGrant = z.object({
  size,
  content: z
    .base64()
    .max(2 * SMALL_OBJECT_BYTES)
    .optional(),
  url: url.optional(),
});
export type ReadGrant = z.infer<typeof ReadGrant>;

/** A GET of the URL gives content with this hash only if it has reached the control plane's bucket. */
export const Probe = z.object({ url, sha256 });
export type Probe = z.infer<typeof Probe>;

export const TRANSFER_CALLS = {
  /** For reading one of the attempt's inputs. */
  grant: { request: object, reply: fenced(ReadGrant.shape) },
  /** There is no probe if the store is a directory. Fails if the control plane cannot read the store either. */
  grantProbe: { request: z.object({ task: Task }), reply: fenced({ probe: Probe.nullable() }) },
  /** A URL for each of these parts. Without an `upload_id`, it begins an upload. */
  grantParts: {
    request: object.extend({
      upload_id: uploadId.optional(),
      first: partNumber,
      count: z.int().min(1).max(PARTS_PER_GRANT),
    }),
    reply: fenced({ upload_id: uploadId, urls: z.array(url).max(PARTS_PER_GRANT) }),
  },
  /** A piece of the object, or of one of its parts. */
  putPiece: {
    request: object.extend({ part: partNumber.optional(), number: pieceNumber, bytes }),
    reply: fenced({}),
  },
  /** Makes a part from its pieces, for a worker that cannot reach S3. Without an ETag, they must be sent again. */
  joinPart: {
    request: object.extend({
      upload_id: uploadId,
      part: partNumber,
      pieces: z.int().min(1).max(1000),
      md5: z.string().regex(/^[0-9a-f]{32}$/),
    }),
    reply: fenced({ etag: etag.nullable() }),
  },
  /** Makes the object from what was sent. That may take long, and goes on between calls. */
  completeUpload: { request: object.extend({ size, sent: Sent }), reply: fenced({ state: UploadState }) },
  /** Frees the room of a multipart upload, or without an `upload_id` that of the object's pieces. */
  discardUpload: { request: object.extend({ upload_id: uploadId.optional() }), reply: fenced({}) },
  /** An object of one piece, in one round trip. */
  putObject: { request: object.extend({ bytes }), reply: fenced({ state: UploadState }) },
};

/** Its answer is the bare bytes, so it has a route of its own. */
export const READ_RANGE_PATH = '/agent/objects/read';
export const ReadRange = object
  .extend({ start: size, end: size })
  .refine(({ start, end }) => start < end && end - start <= MOST_RANGE_BYTES, 'is empty or too long a range');
export type ReadRange = z.infer<typeof ReadRange>;
