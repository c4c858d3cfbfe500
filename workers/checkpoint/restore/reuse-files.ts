import { createHash } from 'node:crypto';
import { chmod, rename } from 'node:fs/promises';
import type { FileEntry } from '../../../shared/checkpoint/manifest-format.js';
import { pathOnDisk } from '../../../shared/runtime/file-names.js';
import { forEachSliced, inParallel } from '../../../shared/runtime/loops.js';
import { descriptors } from '../files/descriptors.js';
import { excludedBy } from '../files/exclude.js';
import { type Found, listFolder } from '../files/listing.js';
import { contentOf, openListed } from '../files/read-listed.js';
import { setModeAndTimes, writeFile } from './write-file.js';

const FILES_AT_ONCE = 4;

interface Target {
  /** It has the checkpoint's folders already. */
  into: string;
  exclude?: string[];
  signal: AbortSignal;
}

interface Candidate {
  folder: string;
  found: Found;
}

/** The files that a restore still lacks. */
class Lacking {
  /** By size, and then by SHA-256. */
  private readonly files = new Map<number, Map<string, FileEntry[]>>();

  add(entry: FileEntry): void {
    const ofSize = this.files.get(entry.size) ?? new Map<string, FileEntry[]>();
    const alike = ofSize.get(entry.sha256) ?? [];
    alike.push(entry);
    this.files.set(entry.size, ofSize.set(entry.sha256, alike));
  }

  hasSize(size: number): boolean {
    return Boolean(this.files.get(size)?.size);
  }

  take(size: number, sha256: string): FileEntry | undefined {
    const ofSize = this.files.get(size);
    const alike = ofSize?.get(sha256);
    if (alike?.length === 1) ofSize?.delete(sha256);
    return alike?.pop();
  }
}

/** Those with the size and time of a wanted file come first: a save that was only renamed has kept both. */
async function candidatesIn(folders: string[], wanted: FileEntry[], target: Target): Promise<Candidate[]> {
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

/** Moves a file to where the checkpoint has its content, if anywhere, and gives that entry. */
async function moveIfLacking({ folder, found }: Candidate, lacking: Lacking, { into, signal }: Target) {
  const fd = await openListed(folder, found);
  try {
    // Through another name, such as one in the cache, its mode would change and so could its content.
    if ((await descriptors.stat(fd)).nlink !== 1) return undefined;
    const hash = createHash('sha256');
    for await (const chunk of contentOf(() => openListed(folder, found), found)) {
      signal.throwIfAborted();
      hash.update(chunk);
    }
    const entry = lacking.take(found.size, hash.digest('hex'));
    if (!entry) return undefined;
    await setModeAndTimes(fd, entry);
    await rename(pathOnDisk(folder, found.path), pathOnDisk(into, entry.path));
    return entry;
  } finally {
    await descriptors.close(fd);
  }
}

/**
 * Puts in place each wanted file whose content lies anywhere in `folders`, which nothing else may be writing to.
 * Returns those files. One that cannot be read or moved is left for the download.
 */
export async function reuseFiles(
  folders: string[],
  wanted: FileEntry[],
  target: Target,
): Promise<Set<FileEntry>> {
  const { into, signal } = target;
  const placed = new Set<FileEntry>();
  if (folders.length === 0) return placed;
  const lacking = new Lacking();
  await forEachSliced(wanted, (entry) => lacking.add(entry));
  const movedBySha256 = new Map<string, Found>();
  await inParallel(await candidatesIn(folders, wanted, target), FILES_AT_ONCE, signal, async (candidate) => {
    if (!lacking.hasSize(candidate.found.size)) return;
    const entry = await moveIfLacking(candidate, lacking, target).catch(() => undefined);
    if (!entry) return;
    placed.add(entry);
    if (entry.mode & 0o400) movedBySha256.set(entry.sha256, { ...candidate.found, path: entry.path });
  });
  // The checkpoint may hold one content more often than the folders did.
  await inParallel(wanted, FILES_AT_ONCE, signal, async (entry) => {
    const twin = movedBySha256.get(entry.sha256);
    if (!twin || placed.has(entry)) return;
    await writeFile(into, { entry, content: contentOf(() => openListed(into, twin), twin) });
    placed.add(entry);
  });
  return placed;
}
