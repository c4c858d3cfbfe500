import { z } from 'zod';
import { decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import type { StoredFile } from '../../../shared/contracts/submission.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, putJson, readObject } from '../../../shared/storage/objects.js';
import type { Store } from '../../../shared/storage/store.js';
import { badRequest } from '../api-error.js';
import type { HttpInput } from '../route.js';

const BLOB_NAME_FORMAT = 1;
const BlobName = z.object({ format: z.literal(BLOB_NAME_FORMAT), filename: z.string() });

const BLOB_HASH = /^(?:sha256:)?([0-9a-fA-F]{64})$/;

export const blobPath = { sha256: z.string().regex(BLOB_HASH) };

export function blobHashOf({ params }: HttpInput): string {
  const hash = BLOB_HASH.exec(params.sha256?.toLowerCase() ?? '')?.[1];
  if (!hash) throw badRequest('A blob is named by the 64 hexadecimal digits of its SHA-256.');
  return hash.toLowerCase();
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
