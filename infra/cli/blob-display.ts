import type { BlobSummary, BlobTotal } from '../../shared/contracts/store-usage.js';
import { formatBytes, plural } from '../../shared/runtime/units.js';
import { printTable } from './table.js';

/** How long the server may take to go through the whole store. */
export const STORE_SURVEY_MS = 3_600_000;
const REF_SHOWN = 'sha256:'.length + 12;

export function describeBlobs({ blobs, bytes }: BlobTotal): string {
  return `${plural(blobs, 'blob')} (${formatBytes(bytes)})`;
}

export function printBlobs(blobs: BlobSummary[]): void {
  printTable(
    ['BLOB', 'SIZE', 'JOBS', 'FILE'],
    blobs.map(({ ref, bytes, jobs, filename }) => [
      ref.slice(0, REF_SHOWN),
      formatBytes(bytes),
      String(jobs),
      filename,
    ]),
  );
}
