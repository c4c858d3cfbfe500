import type { Entry, FileFacts, Manifest } from '../../../shared/checkpoint/manifest-format.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import { type Found, isUnchanged, type Listing } from '../files/listing.js';
import { type Place, placeOf } from './places.js';

/** A file on disk, and where the store holds that very content. */
export interface StoredFile {
  found: Found;
  sha256: string;
  place: Place;
}

/** The files of the checkpoint that the next one builds on, by path. */
export type StoredFiles = ReadonlyMap<string, StoredFile>;

export function factsOf({ found: { path, mode, mtimeUs, size }, sha256 }: StoredFile): FileFacts {
  return { path, mode, mtime_us: mtimeUs, size, sha256 };
}

/** An entry of a manifest, as if it had been listed on disk. */
export function asFound(
  entry: Pick<Entry, 'path' | 'type' | 'mode' | 'mtime_us'> & { size?: number },
): Found {
  const { path, type, mode, mtime_us: mtimeUs, size = 0 } = entry;
  return { path, type, mode, size, mtimeUs, ctimeMs: 0, dev: 0n, ino: 0n, target: undefined };
}

export function storedCopyOf(stored: StoredFiles, found: Found): StoredFile | undefined {
  const file = stored.get(found.path);
  return file && isUnchanged(file.found, found) ? file : undefined;
}

/** Pairs a manifest with the listing of the folder that it has just been restored into. */
export async function storedFilesOf(manifest: Manifest, listing: Listing): Promise<StoredFiles> {
  const stored = new Map<string, StoredFile>();
  await forEachSliced(manifest.entries, (entry) => {
    if (entry.type !== 'file') return;
    const found = listing.get(entry.path);
    if (found) stored.set(found.path, { found, sha256: entry.sha256, place: placeOf(manifest, entry) });
  });
  return stored;
}
