// The files that earlier attempts left on this worker, which may hold what a restore needs.
import { chmod } from 'node:fs/promises';
import type { FileEntry } from '../../../shared/checkpoint/manifest-format.js';
import { pathOnDisk } from '../../../shared/runtime/file-names.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import { excludedBy } from '../files/exclude.js';
import { type Found, listFolder } from '../files/listing.js';

export interface ReuseTarget {
  /** It has the checkpoint's folders already. */
  into: string;
  exclude?: string[];
  signal: AbortSignal;
}

export interface Candidate {
  folder: string;
  found: Found;
}

/** Those with the size and time of a wanted file come first: a save that was only renamed has kept both. */
export async function candidatesIn(
  folders: string[],
  wanted: FileEntry[],
  target: ReuseTarget,
): Promise<Candidate[]> {
  const stamps = new Set<string>();
  await forEachSliced(wanted, ({ size, mtime_us }) => stamps.add(`${size} ${mtime_us}`));
  const likely: Candidate[] = [];
  const others: Candidate[] = [];
  for (const folder of folders) {
    const options = { excluded: excludedBy(target.exclude ?? []), signal: target.signal };
    const listing = await listFolder(folder, options).catch(() => new Map<string, Found>());
    const readOnly: string[] = [];
    await forEachSliced(listing.values(), (found) => {
      if (found.type === 'folder' && !(found.mode & 0o200)) readOnly.push(found.path);
      if (found.type === 'file')
        (stamps.has(`${found.size} ${found.mtimeUs}`) ? likely : others).push({ folder, found });
    });
    for (const path of readOnly) await chmod(pathOnDisk(folder, path), 0o700).catch(() => {});
  }
  return likely.concat(others);
}
