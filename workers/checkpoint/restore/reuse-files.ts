import { createHash } from 'node:crypto';
import { rename } from 'node:fs/promises';
import type { WholeEntry } from '../../../shared/checkpoint/manifest-format.js';
import { descriptors } from '../../../shared/runtime/descriptors.js';
import { pathOnDisk } from '../../../shared/runtime/file-names.js';
import { forEachSliced, inParallel } from '../../../shared/runtime/loops.js';
import type { Found } from '../files/listing.js';
import { contentOf, openListed } from '../files/read-listed.js';
import type { Candidate, ReuseTarget } from './candidates.js';
import { setModeAndTimes, writeFile } from './write-file.js';

const FILES_AT_ONCE = 4;

/** The files that a restore still lacks. */
class Lacking {
  /** By size, and then by SHA-256. */
  private readonly files = new Map<number, Map<string, WholeEntry[]>>();

  add(entry: WholeEntry): void {
    const ofSize = this.files.get(entry.size) ?? new Map<string, WholeEntry[]>();
    const alike = ofSize.get(entry.sha256) ?? [];
    alike.push(entry);
    this.files.set(entry.size, ofSize.set(entry.sha256, alike));
  }

  hasSize(size: number): boolean {
    return Boolean(this.files.get(size)?.size);
  }

  take(size: number, sha256: string): WholeEntry | undefined {
    const ofSize = this.files.get(size);
    const alike = ofSize?.get(sha256);
    if (alike?.length === 1) ofSize?.delete(sha256);
    return alike?.pop();
  }
}

/** Moves a file to where the checkpoint has its content, if anywhere, and gives that entry. */
async function moveIfLacking({ folder, found }: Candidate, lacking: Lacking, { into, signal }: ReuseTarget) {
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
 * Puts in place each wanted file whose content is among the candidates, which nothing else may be writing to.
 * Returns those files. One that cannot be read or moved is left for the download.
 */
export async function reuseFiles(
  candidates: Candidate[],
  wanted: WholeEntry[],
  target: ReuseTarget,
): Promise<Set<WholeEntry>> {
  const { into, signal } = target;
  const placed = new Set<WholeEntry>();
  const lacking = new Lacking();
  await forEachSliced(wanted, (entry) => lacking.add(entry));
  const movedBySha256 = new Map<string, Found>();
  await inParallel(candidates, FILES_AT_ONCE, signal, async (candidate) => {
    if (!lacking.hasSize(candidate.found.size)) return;
    const entry = await moveIfLacking(candidate, lacking, target).catch(() => undefined);
    if (!entry) return;
    placed.add(entry);
    if (entry.mode & 0o400) movedBySha256.set(entry.sha256, { ...candidate.found, path: entry.path });
  });
  // The checkpoint may hold one content more often than the candidates did.
  await inParallel(wanted, FILES_AT_ONCE, signal, async (entry) => {
    const twin = movedBySha256.get(entry.sha256);
    if (!twin || placed.has(entry)) return;
    await writeFile(into, { entry, content: contentOf(() => openListed(into, twin), twin) });
    placed.add(entry);
  });
  return placed;
}
