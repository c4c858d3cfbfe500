import { createHash, type Hash } from 'node:crypto';
import { Readable } from 'node:stream';
import {
  GRANT_LASTS_MS,
  MOST_PARTS,
  PARTS_PER_GRANT,
  type Sent,
} from '../../../shared/protocol/transfers.js';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import { PromiseCache } from '../../../shared/runtime/promise-cache.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { unlessAborted } from '../../../shared/runtime/waiting.js';
import { requestPresigned, S3Fault } from './presigned.js';
import type { S3Reach } from './s3-reach.js';
import type { SendWindow } from './send-window.js';
import { granted, type TransferContext } from './transfer-context.js';

/** The least that S3 takes. A part that is cut is sent again whole, so smaller is better. */
const LEAST_PART_BYTES = 5 * MIB;
const PLANNED_PARTS = 8000;
const SLICE_BYTES = 256 * KIB;

export interface Part {
  /** Counted from 1. */
  number: number;
  bytes: Buffer;
  digest: Buffer;
}

/** Where the parts of one upload go. */
export interface Destination {
  readonly isDirect: boolean;
  /** Set once S3 has an upload under way. */
  readonly uploadId?: string | undefined;
  partBytes(number: number): number;
  /** The hash to which the next part is added, given that of the part before. */
  hashAfter(before: Hash | undefined): Hash;
  /** Gives the receipt that completing the upload needs of this part. */
  send(part: Part, signal: AbortSignal): Promise<string>;
  describe(receipts: string[]): Sent;
}

/** undici counts each write as a sign of life, so a large part on a slow link is not taken for a stall. */
function* slicesOf(bytes: Buffer): Generator<Buffer> {
  for (let start = 0; start < bytes.length; start += SLICE_BYTES)
    yield bytes.subarray(start, start + SLICE_BYTES);
}

export class PartsToS3 implements Destination {
  readonly isDirect = true;
  uploadId: string | undefined;
  private readonly grants = new PromiseCache<string[]>(2, GRANT_LASTS_MS);
  private readonly plannedBytes: number;

  constructor(
    private readonly context: TransferContext,
    private readonly reach: S3Reach,
    private readonly key: string,
    private readonly sizeHint: number | undefined,
  ) {
    this.plannedBytes = Math.max(LEAST_PART_BYTES, Math.ceil((sizeHint ?? 0) / PLANNED_PARTS / MIB) * MIB);
  }

  /** They are of one size, as some servers demand, until the hint proves too low. */
  partBytes(number: number): number {
    return this.plannedBytes * 2 ** Math.max(0, Math.ceil((number - PLANNED_PARTS - 200) / 200));
  }

  /** S3 checks a part against its MD5, and every server that speaks S3 knows that one. */
  hashAfter(): Hash {
    return createHash('md5');
  }

  async send({ number, bytes, digest }: Part, signal: AbortSignal): Promise<string> {
    const { first, count } = this.grantWith(number);
    const urls = await unlessAborted(
      this.grants.get(`${first}`, () => this.grant(first, count)),
      signal,
    );
    const url = urls[number - first] ?? '';
    const headers = { 'content-length': `${bytes.length}`, 'content-md5': digest.toString('base64') };
    const body = Readable.from(slicesOf(bytes), { objectMode: false });
    const { dispatcher } = this.context.api;
    const response = await requestPresigned(
      url,
      { method: 'PUT', headers, body, signal, dispatcher },
      200,
    ).catch((error) => {
      if (error instanceof S3Fault && error.isRefusal) this.grants.forget(`${first}`);
      throw error;
    });
    await response.body.dump();
    const { etag } = response.headers;
    if (typeof etag !== 'string') throw new S3Fault(url, 'gave a part no ETag', true);
    this.reach.noteSuccess();
    return etag;
  }

  describe(etags: string[]): Sent {
    return { kind: 'parts', upload_id: this.uploadId as string, etags };
  }

  /** The run of parts that are granted together with this one. Signing takes time, so the first is no longer than needed. */
  private grantWith(number: number): { first: number; count: number } {
    const expected = Math.floor((this.sizeHint ?? Number.POSITIVE_INFINITY) / this.plannedBytes) + 1;
    const firstCount = Math.min(expected, PARTS_PER_GRANT);
    if (number <= firstCount) return { first: 1, count: firstCount };
    const first = number - ((number - firstCount - 1) % PARTS_PER_GRANT);
    return { first, count: Math.min(PARTS_PER_GRANT, MOST_PARTS - first + 1) };
  }

  private async grant(first: number, count: number): Promise<string[]> {
    // The first grant begins the upload, and there must be only one.
    if (first > 1 && !this.uploadId) await this.grants.get('1', () => this.grant(1, this.grantWith(1).count));
    const { link, task } = this.context;
    const request = { task, key: this.key, upload_id: this.uploadId, first, count };
    const { upload_id, urls } = await granted(link.grantParts(request));
    this.uploadId = upload_id;
    return urls;
  }
}

export function piecesToApi({ link, task }: TransferContext, window: SendWindow, key: string): Destination {
  return {
    isDirect: false,
    partBytes: () => window.pieceBytes,
    // One hash runs through all the pieces, so the last one's digest is that of the object.
    hashAfter: (before) => before ?? createHash('sha256'),
    async send({ number, bytes, digest }, signal) {
      await granted(link.putPiece({ task, key, number, bytes }, signal));
      // The message was a copy of it.
      noteShortLived(bytes);
      return digest.toString('hex');
    },
    describe: (digests) => ({ kind: 'pieces', count: digests.length, sha256: digests.at(-1) as string }),
  };
}
