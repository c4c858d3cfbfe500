import type { BlobSummary, BlobTotal } from '../../../shared/contracts/store-usage.js';
import type { Store } from '../../../shared/storage/store.js';
import { findBlob, type ListedBlob } from '../../state/records/blobs.js';

export async function summarizeBlob(
  store: Store,
  { sha256, bytes }: ListedBlob,
  jobs: number,
): Promise<BlobSummary> {
  // A blob whose name is damaged takes room all the same.
  const file = await findBlob(store, sha256).catch(() => undefined);
  return { ref: `sha256:${sha256}`, filename: file?.filename ?? null, bytes, jobs };
}

export function addBlob(total: BlobTotal, { bytes }: ListedBlob): void {
  total.blobs++;
  total.bytes += bytes;
}
