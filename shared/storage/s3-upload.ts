import { createHash } from 'node:crypto';
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
} from '@aws-sdk/client-s3';
import { MIB } from '../runtime/units.js';
import { sha256Headers } from './s3-checksums.js';
import type { S3Connection } from './s3-connection.js';
import type { Body, PutOptions } from './store.js';
import { chunksOf, lengthOf } from './streams.js';

const LEAST_PART_BYTES = 8 * MIB;
/** What one put keeps in flight, unless a single part is larger. */
const BYTES_IN_FLIGHT = 24 * MIB;

interface Part {
  body: Buffer;
  sha256: string;
  last: boolean;
}

/** S3 allows 10,000 parts. They are of one size, as some servers demand, until the hint proves too low. */
function partBytes(number: number, sizeHint: number): number {
  const planned = Math.max(LEAST_PART_BYTES, Math.ceil(sizeHint / 5000 / MIB) * MIB);
  return planned * 2 ** Math.max(0, Math.ceil((number - 5500) / 500));
}

/** Cuts a body into parts, hashing as it arrives so that signing a large part never blocks the event loop. */
async function* partsOf(
  chunks: AsyncIterable<Buffer>,
  sizeHint: number,
  spare: Buffer[],
): AsyncGenerator<Part> {
  let number = 1;
  let buffer: Buffer = Buffer.alloc(0);
  let filled = 0;
  let hash = createHash('sha256');
  for await (let chunk of chunks) {
    while (chunk.length > 0) {
      if (filled === partBytes(number, sizeHint)) {
        yield { body: buffer, sha256: hash.digest('hex'), last: false };
        [number, filled, hash] = [number + 1, 0, createHash('sha256')];
      }
      if (filled === 0) {
        const size = partBytes(number, sizeHint);
        const used = spare.pop();
        buffer = used?.length === size ? used : Buffer.allocUnsafeSlow(size);
      }
      const taken = chunk.copy(buffer, filled);
      hash.update(chunk.subarray(0, taken));
      filled += taken;
      chunk = chunk.subarray(taken);
    }
  }
  yield { body: buffer.subarray(0, filled), sha256: hash.digest('hex'), last: true };
}

function checksOf({ sha256 }: Part): Record<string, string> {
  return { 'x-amz-content-sha256': sha256 };
}

/** One request. `checks` are the headers against which the server checks the body. */
export async function putWhole(
  s3: S3Connection,
  key: string,
  body: Buffer[],
  signal?: AbortSignal,
  checks = sha256Headers,
): Promise<void> {
  await s3.findRegion(key, signal);
  const length = lengthOf(body);
  const headers = {
    'content-type': 'application/octet-stream',
    'content-length': `${length}`,
    ...(await checks(body)),
  };
  await s3.request(() => s3.requests.send({ method: 'PUT', key, headers, body, signal }), {
    signal,
    persistent: length > LEAST_PART_BYTES,
  });
}

/** A multipart upload, unless the body turns out to fit in one part. */
export async function putInParts(
  s3: S3Connection,
  key: string,
  body: Body,
  { sizeHint = 0, signal: callerSignal }: PutOptions,
): Promise<void> {
  const object = { Bucket: s3.bucket, Key: key };
  const failed = new AbortController();
  const { signal } = failed;
  const onAbort = (): void => failed.abort(callerSignal?.reason);
  callerSignal?.throwIfAborted();
  callerSignal?.addEventListener('abort', onAbort);
  const sending = new Set<Promise<unknown>>();
  const sent: CompletedPart[] = [];
  const spare: Buffer[] = [];
  let UploadId: string | undefined;

  const sendPart = async (part: Part, PartNumber: number): Promise<void> => {
    const query = { partNumber: `${PartNumber}`, uploadId: UploadId as string };
    const { headers } = await s3.request(
      () => s3.requests.send({ method: 'PUT', key, query, headers: checksOf(part), body: part.body, signal }),
      { signal, persistent: true },
    );
    sent[PartNumber - 1] = { PartNumber, ETag: headers.etag };
    spare.push(part.body);
  };

  try {
    let number = 0;
    for await (const part of partsOf(chunksOf(body, signal), sizeHint, spare)) {
      if (++number === 1) {
        if (part.last) return await putWhole(s3, key, [part.body], callerSignal, async () => checksOf(part));
        ({ UploadId } = await s3.request(
          () => s3.client.send(new CreateMultipartUploadCommand(object), { abortSignal: signal }),
          { signal },
        ));
      }
      const task: Promise<unknown> = sendPart(part, number)
        .catch((error) => failed.abort(error))
        .finally(() => sending.delete(task));
      sending.add(task);
      while (sending.size * part.body.length >= BYTES_IN_FLIGHT) await Promise.race(sending);
      signal.throwIfAborted();
    }
    await Promise.all(sending);
    const whole = { ...object, UploadId, MultipartUpload: { Parts: sent } };
    await s3.request(
      () => s3.client.send(new CompleteMultipartUploadCommand(whole), { abortSignal: signal }),
      {
        signal,
        persistent: true,
      },
    );
  } catch (error) {
    failed.abort(error);
    // Not awaited, since the store may be stalled. The sweep removes whatever this misses.
    if (UploadId) s3.client.send(new AbortMultipartUploadCommand({ ...object, UploadId })).catch(() => {});
    throw signal.reason;
  } finally {
    callerSignal?.removeEventListener('abort', onAbort);
  }
}
