// Multipart uploads to S3. A presigned PUT can be replayed, so the worker only ever gets those of parts: they make no
// object until the control plane completes their upload, and are refused from then on.
import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { MOST_JOINED_PART_BYTES } from '../../../shared/protocol/transfers.js';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import { type Presigner, type Store, StoreRefused } from '../../../shared/storage/store.js';
import { deleteFolder, piecesOf, readPieces } from './pieces.js';
import { PartsLost, type Write } from './write-once.js';
import type { Target } from './write-scope.js';

/** Each holds a whole part in memory, however many workers are sending. */
const joining = pLimit(8);

/** Shows that this upload was begun for this key, and tells the sweep that there is one to look for. */
function markerOf({ parts }: Target, uploadId: string): string {
  return `${parts}upload-${sha256Hex(uploadId)}`;
}

export function presignerFor(store: Store, { key, mostBytes }: Target): Presigner {
  if (store.presigner && mostBytes === undefined) return store.presigner;
  throw new StoreRefused(`${key} can only be sent through the API`);
}

export async function isUnderWay(store: Store, target: Target, uploadId: string): Promise<boolean> {
  return (await store.size(markerOf(target, uploadId))) !== null;
}

export async function abortUpload(store: Store, target: Target, id: string): Promise<void> {
  await store.abortPartial({ key: target.key, id, startedAt: new Date() });
  await store.delete([markerOf(target, id)]);
  await deleteFolder(store, `${target.parts}joining/`);
}

export async function beginUpload(store: Store, target: Target): Promise<string> {
  const uploadId = await presignerFor(store, target).beginUpload(target.key);
  try {
    await store.put(markerOf(target, uploadId), Buffer.alloc(0));
  } catch (error) {
    abortUpload(store, target, uploadId).catch(() => {});
    throw error;
  }
  return uploadId;
}

interface PartInPieces {
  upload_id: string;
  part: number;
  pieces: number;
  md5: string;
}

/** Gives the part's ETag, or null if its pieces are not all there and intact. */
export function joinPieces(
  store: Store,
  target: Target,
  { upload_id, part, pieces: count, md5 }: PartInPieces,
  signal: AbortSignal,
): Promise<string | null> {
  const prefix = piecesOf(target, part);
  const join = async (): Promise<string | null> => {
    const hash = createHash('md5');
    const pieces: Buffer[] = [];
    let size = 0;
    for await (const piece of readPieces(store, prefix, count, signal)) {
      size += piece.length;
      if (size > MOST_JOINED_PART_BYTES) throw new StoreRefused(`part ${part} of ${target.key} is too large`);
      hash.update(piece);
      pieces.push(piece);
    }
    if (hash.digest('hex') !== md5) return null;
    const bytes = Buffer.concat(pieces.splice(0));
    const etag = await presignerFor(store, target).putPart(target.key, upload_id, part, bytes);
    noteShortLived(bytes);
    // What this misses is left to the sweep.
    store.delete(Array.from({ length: count }, (_, index) => prefix + (index + 1))).catch(() => {});
    return etag;
  };
  return joining(join).catch((error) => (error instanceof PartsLost ? null : Promise.reject(error)));
}

export function completingParts(
  store: Store,
  target: Target,
  uploadId: string,
  etags: string[],
  bytes: number,
): Write {
  const presigner = presignerFor(store, target);
  let isCompleted = false;
  return {
    content: { uploadId },
    async run() {
      isCompleted = await presigner.completeUpload(target.key, uploadId, etags);
      // The answer to an earlier request may have been lost.
      if (!isCompleted && (await store.size(target.key)) !== bytes) throw new PartsLost();
    },
    matches: async (size) => size === bytes,
    tidy: () =>
      isCompleted ? store.delete([markerOf(target, uploadId)]) : abortUpload(store, target, uploadId),
  };
}
