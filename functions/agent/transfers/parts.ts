// Uploads straight to S3. A presigned PUT can be replayed, so the worker only ever gets those of parts: they make no
// object until the control plane completes their upload, and are refused from then on.
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { type Presigner, type Store, StoreRefused } from '../../../shared/storage/store.js';
import { PartsLost, type Write } from './write-once.js';
import type { Target } from './write-scope.js';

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
