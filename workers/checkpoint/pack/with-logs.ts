import { parentOf } from '../../../shared/runtime/file-names.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { Found, Listing } from '../files/listing.js';
import { asFound, type StoredFile, type StoredFiles } from './stored-state.js';

/** What is stored of `committed`, with these logs in place of their earlier versions. */
export async function withLogs(
  committed: Listing,
  stored: StoredFiles,
  logs: StoredFile[],
): Promise<{ listing: Listing; files: StoredFiles }> {
  const listing = new Map<string, Found>();
  const files = new Map<string, StoredFile>();
  const add = (file: StoredFile): void => {
    listing.set(file.found.path, file.found);
    files.set(file.found.path, file);
  };
  await forEachSliced(committed.values(), (found) => {
    const file = stored.get(found.path);
    if (found.type === 'folder' || found.type === 'symlink') listing.set(found.path, found);
    else if (file) add(file);
  });
  /** False if the checkpoint has something else there. */
  const makeFolder = (path: string, mtime_us: number): boolean => {
    if (path && !listing.has(path) && makeFolder(parentOf(path), mtime_us))
      listing.set(path, asFound({ path, type: 'folder', mode: 0o755, mtime_us }));
    return !path || listing.get(path)?.type === 'folder';
  };
  for (const log of logs) {
    const { path, mtimeUs } = log.found;
    if (listing.get(path)?.type !== 'folder' && makeFolder(parentOf(path), mtimeUs)) add(log);
  }
  return { listing, files };
}
