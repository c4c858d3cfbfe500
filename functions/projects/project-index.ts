import { type ArchiveEntry, BadArchive, pathPartsOf } from '../../shared/archives/archive.js';
import type { ProjectFile } from '../../shared/contracts/review.js';
import { MIB } from '../../shared/runtime/units.js';

export interface IndexedFile extends ProjectFile {
  /** The place in the archive, from 0, of the entry that has its content. */
  position: number;
}

type Content = Omit<IndexedFile, 'path'>;

const MOST_ENTRIES = 100_000;
const MOST_NAME_CHARACTERS = 10 * MIB;

/**
 * The files that a worker has after unpacking these entries, sorted by path. An archive may write a path twice, or
 * write to it through a hard link; the reviewer must be shown the content that would run.
 */
export async function indexProject(entries: AsyncIterable<ArchiveEntry>): Promise<IndexedFile[]> {
  // Hard links share one value.
  const files = new Map<string, Content>();
  const links = new Map<string, Content>();
  let [position, nameCharacters] = [-1, 0];
  for await (const entry of entries) {
    nameCharacters += entry.name.length + ('target' in entry ? entry.target.length : 0);
    if (++position >= MOST_ENTRIES)
      throw new BadArchive(`the archive has more than ${MOST_ENTRIES.toLocaleString('en')} entries`);
    if (nameCharacters > MOST_NAME_CHARACTERS) throw new BadArchive("the archive's names are too long");
    const path = pathPartsOf(entry.name)?.join('/');
    if (!path || entry.kind === 'folder') continue;
    if (entry.kind === 'file') {
      const earlier = files.get(path);
      if (earlier) Object.assign(earlier, { size: entry.size, position });
      else files.set(path, { size: entry.size, position, executable: (entry.mode & 0o100) > 0, link: null });
    } else if (entry.kind === 'symlink') {
      links.set(path, { size: 0, position, executable: false, link: entry.target });
    } else {
      const linked = files.get(pathPartsOf(entry.target)?.join('/') ?? '');
      if (linked) files.set(path, linked);
    }
  }
  return [...new Map([...files, ...links])]
    .map(([path, content]) => ({ path, ...content }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}
