import { createHash, type Hash } from 'node:crypto';
import { Readable } from 'node:stream';
import { MOST_JOINED_PART_BYTES, MOST_PIECE_BYTES, type Sent } from '../../../shared/protocol/transfers.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { unlessAborted } from '../../../shared/runtime/waiting.js';
import { StoreAway } from '../../../shared/storage/store.js';
import { slicesOf } from '../../../shared/storage/streams.js';
import { takeFrom } from './body-reader.js';
import { type Destination, type Part, type Sending, UploadLost } from './destination.js';
import { PartGrants } from './part-grants.js';
import { sendPiece } from './piece-upload.js';
import { requestPresigned, S3Fault } from './presigned.js';
import type { S3Reach } from './s3-reach.js';
import type { SendWindow } from './send-window.js';
import { granted, retrying, type TransferContext } from './transfer-context.js';

/** The least that S3 takes. A part that is cut is sent again whole, so smaller is better. */
export const LEAST_PART_BYTES = 5 * MIB;
const PLANNED_PARTS = 8000;
/** undici counts each write as a sign of life, so a large part on a slow link is not taken for a stall. */
const SLICE_BYTES = 256 * KIB;
/** Sent through the API, a part of this size takes no more pieces than one of LEAST_PART_BYTES. */
const MOST_EVEN_PART_BYTES = Math.ceil(LEAST_PART_BYTES / MOST_PIECE_BYTES) * MOST_PIECE_BYTES;

/** Where the size is known, a short last part is spread over the others, which saves its requests. */
function plannedPartBytes({ bytes = 0, isExact }: ExpectedSize): number {
  const even = Math.ceil(bytes / Math.floor(bytes / LEAST_PART_BYTES));
  if (isExact && even <= MOST_EVEN_PART_BYTES && bytes <= PLANNED_PARTS * LEAST_PART_BYTES) return even;
  return Math.max(LEAST_PART_BYTES, Math.ceil(bytes / PLANNED_PARTS / MIB) * MIB);
}

export interface ExpectedSize {
  bytes: number | undefined;
  isExact: boolean;
}

/** To S3. Each part goes straight there if it can, and otherwise in pieces that the control plane joins at once. */
export class MultipartUpload implements Destination {
  private readonly plannedBytes: number;
  private readonly grants: PartGrants;
  /** For each part that is on its way in pieces: what it holds and how it is cut, and which have arrived. */
  private readonly inPieces = new Map<number, { shape: string; arrived: Set<number> }>();

  constructor(
    private readonly context: TransferContext,
    private readonly reach: S3Reach,
    private readonly window: SendWindow,
    private readonly key: string,
    size: ExpectedSize,
  ) {
    this.plannedBytes = plannedPartBytes(size);
    const expectedParts = Math.floor((size.bytes ?? Number.POSITIVE_INFINITY) / this.plannedBytes) + 1;
    this.grants = new PartGrants(context, key, expectedParts);
  }

  /** They are of one size, as some servers demand, until the hint proves too low. */
  partBytes(number: number): number {
    return this.plannedBytes * 2 ** Math.max(0, Math.ceil((number - PLANNED_PARTS - 200) / 200));
  }

  /** S3 checks a part against its MD5, and every server that speaks S3 knows that one. */
  hashAfter(): Hash {
    return createHash('md5');
  }

  send(part: Part, sending: Sending): Promise<string> {
    const { context, reach, window } = this;
    const { signal } = sending;
    const eitherWay = async (): Promise<string> =>
      (await reach.isReachable(context, signal))
        ? window.run(part.length, () => this.sendStraight(part, sending), signal)
        : this.sendInPieces(part, sending);
    return retrying(eitherWay, context, signal);
  }

  describe(etags: string[]): Sent {
    return { kind: 'parts', upload_id: this.grants.uploadId as string, etags };
  }

  discard(): void {
    const { link, task } = this.context;
    const { uploadId: upload_id } = this.grants;
    if (upload_id) link.discardUpload({ task, key: this.key, upload_id }).catch(() => {});
  }

  private async sendStraight(
    { number, chunks, length, digest }: Part,
    { signal, onItsWay }: Sending,
  ): Promise<string> {
    onItsWay();
    const url = await unlessAborted(this.grants.urlOf(number), signal);
    const headers = { 'content-length': `${length}`, 'content-md5': digest.toString('base64') };
    const body = Readable.from(slicesOf(chunks, SLICE_BYTES));
    const { dispatcher } = this.context.api;
    try {
      const response = await requestPresigned(url, { method: 'PUT', headers, body, signal, dispatcher }, 200);
      await response.body.dump();
      const { etag } = response.headers;
      if (typeof etag !== 'string') throw new S3Fault(url, 'gave a part no ETag', true);
      this.reach.noteSuccess();
      return etag;
    } catch (error) {
      if (error instanceof S3Fault && error.isRefusal) this.grants.forgetUrlOf(number);
      if (error instanceof S3Fault) this.reach.doubt();
      throw error;
    }
  }

  private async sendInPieces(
    { number: part, chunks, length, digest }: Part,
    { signal, onItsWay }: Sending,
  ): Promise<string> {
    const { context, window, key } = this;
    if (length > MOST_JOINED_PART_BYTES) throw new UploadLost(key);
    const upload_id = await unlessAborted(this.grants.begin(), signal);
    const md5 = digest.toString('hex');
    const uncut = [...chunks];
    const pieces = Array.from({ length: Math.ceil(length / window.pieceBytes) }, () =>
      takeFrom(uncut, window.pieceBytes),
    );
    const shape = `${md5} ${window.pieceBytes}`;
    const before = this.inPieces.get(part);
    const arrived = before?.shape === shape ? before.arrived : new Set<number>();
    this.inPieces.set(part, { shape, arrived });

    const missing = pieces
      .map((chunks, index) => ({ key, part, number: index + 1, chunks }))
      .filter(({ number }) => !arrived.has(number));
    // None is left running, since another try may cut the part differently.
    const outcomes = await Promise.allSettled(
      missing.map(async (piece) => {
        await sendPiece(context, window, piece, {
          signal,
          onItsWay: () => piece === missing.at(-1) && onItsWay(),
        });
        arrived.add(piece.number);
      }),
    );
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;

    const request = { task: context.task, key, upload_id, part, pieces: pieces.length, md5 };
    const { etag } = await granted(context.link.joinPart(request, signal));
    this.inPieces.delete(part);
    if (etag === null) throw new StoreAway(`the store has lost a piece of ${key}`);
    return etag;
  }
}
