import { z } from 'zod';
import { decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import type { StoredFile } from '../../../shared/contracts/submission.js';
import { layout } from '../../../shared/storage/layout.js';
import { listFolders, listSorted, putJson, readObject, totalSize } from '../../../shared/storage/objects.js';
import type { Store } from '../../../shared/storage/store.js';

const BLOB_NAME_FORMAT = 1;
const BlobName = z.object({ format: z.literal(BLOB_NAME_FORMAT), filename: z.string() });

export interface ListedBlob {
  sha256: string;
  /** With its names. */
  bytes: number;
  /** The times in the keys of its names. */
  namedAt: number[];
}

/** The blob under the name that it was last uploaded with. A job keeps the name that it was submitted with. */
export async function findBlob(store: Store, sha256: string): Promise<StoredFile | undefined> {
  const objects = await listSorted(store, layout.blobFolder(sha256));
  const data = objects.find(({ key }) => key === layout.blob(sha256));
  const name = objects.findLast((object) => object !== data);
  if (!data || !name) return undefined;
  const { filename } = decodeStoredJson(
    BlobName,
    BLOB_NAME_FORMAT,
    name.key,
    await readObject(store, name.key),
  );
  return { key: data.key, filename, bytes: data.size };
}

export function nameBlob(store: Store, sha256: string, filename: string): Promise<void> {
  return putJson(store, layout.blobName(sha256, Date.now()), { format: BLOB_NAME_FORMAT, filename });
}

/** By SHA-256, and also those that an interrupted upload or deletion left without a name. */
export async function listBlobs(store: Store): Promise<Map<string, ListedBlob>> {
  const blobs = new Map<string, ListedBlob>();
  for await (const { name: sha256, objects } of listFolders(store, layout.blobs)) {
    if (!/^[0-9a-f]{64}$/.test(sha256)) continue;
    const namedAt = objects.flatMap(({ key }) => /\/name-(\d+)\.json$/.exec(key)?.[1] ?? []).map(Number);
    blobs.set(sha256, { sha256, bytes: totalSize(objects), namedAt });
  }
  return blobs;
}
