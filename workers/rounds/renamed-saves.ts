import { baseNameOf, outermostAmong, parentOf } from '../../shared/runtime/file-names.js';
import { isNumberedSave } from '../checkpoint/detect/numbered-folders.js';
import { folderSeriesOf } from '../checkpoint/detect/series.js';
import type { Item, Removals } from './part.js';

const MARK = '(?:te?mp|staging|partial|incomplete|unfinished)';
/** No other mark may have a number after it, since `temp-1` is as likely a temperature. */
const STAGING_MARK = new RegExp(
  `^[._]?${MARK}[-_.]+|[-_.](?:${MARK}|(?:orbax-checkpoint-)?tmp[-_.]?\\d*)$`,
  'i',
);

type Named = Pick<Item, 'path' | 'type'>;
type Changes = Removals & { written: Named[] };

/** What the last checkpoint holds. */
interface Stored<Written> {
  has(path: string): boolean;
  writtenBy(rank: number): Written[];
}

function withoutMark(path: string): string {
  const name = baseNameOf(path);
  return path.slice(0, -name.length) + name.replace(STAGING_MARK, '');
}

function foldersAmong(items: Named[]): string[] {
  return items.flatMap(({ path, type }) => (type === 'folder' ? path : []));
}

/** Tells whether one member has renamed a folder to its name without the mark. */
function renamesBy({ written, removed, rotated }: Changes, stored: Stored<unknown>) {
  const present = new Set(foldersAmong(written));
  const had = new Set([...present, ...rotated]);
  const gone = new Set([...removed, ...rotated]);
  return (folder: string): boolean => {
    const unmarked = withoutMark(folder);
    if (unmarked === folder || present.has(folder) || !had.has(unmarked)) return false;
    // A quick save is renamed before any listing has shown its folder.
    return gone.has(folder) || (isNumberedSave(baseNameOf(unmarked)) && !stored.has(folder));
  };
}

/**
 * Where all nodes save into a folder and one of them renames it, the others' files go along, as on a shared disk.
 * Returns the parts as they would be if each member had renamed its own.
 */
export function withRenamesFollowed<Part extends Changes>(
  parts: Part[],
  stored: Stored<Part['written'][number]>,
): Part[] {
  const members = parts.map((part) => renamesBy(part, stored));
  const places = new Map([['', '']]);
  const renamed: string[] = [];
  const inItsFolder = (path: string): string =>
    placeOfFolder(parentOf(path)) + path.slice(parentOf(path).length);
  function placeOfFolder(folder: string): string {
    const known = places.get(folder);
    if (known !== undefined) return known;
    const isRenamed = members.some((hasRenamed) => hasRenamed(folder));
    if (isRenamed) renamed.push(folder);
    const place = isRenamed ? withoutMark(folder) : inItsFolder(folder);
    places.set(folder, place);
    return place;
  }
  const placeOf = ({ path, type }: Named): string => (type === 'folder' ? placeOfFolder : inItsFolder)(path);

  const written = parts.map((part, rank) => {
    const removed = new Set(part.removed);
    const carried = stored
      .writtenBy(rank)
      .filter((item) => placeOf(item) !== item.path && !removed.has(item.path));
    return [...carried, ...part.written].map((item) => ({ ...item, path: placeOf(item) }));
  });
  return parts.map((part, rank) => ({
    ...part,
    written: written[rank],
    removed: [...part.removed, ...renamed],
  }));
}

/**
 * A folder that may have been renamed in a way that cannot be followed, and in which another member has files. One
 * member has lost it and made a new one, and `left` has no save of its kind, as it would after a rotation.
 */
export function unfollowedRename(parts: Changes[], stored: Stored<Named>, left: Named[]): string | undefined {
  const seriesLeft = new Set(foldersAmong(left).map(folderSeriesOf));
  for (const [rank, { written, removed, rotated }] of parts.entries()) {
    const gone = new Set([...removed, ...rotated]);
    if (gone.size === 0 || foldersAmong(written).every((folder) => stored.has(folder))) continue;
    const filesOfOthers = parts.flatMap((other, its) => {
      if (its === rank) return [];
      const removedThere = new Set(other.removed);
      return [...stored.writtenBy(its), ...other.written].filter(
        ({ path, type }) => type !== 'folder' && !removedThere.has(path),
      );
    });
    for (const parent of new Set(filesOfOthers.map(({ path }) => parentOf(path)))) {
      const folder = outermostAmong(gone, parent);
      if (folder && ![folder, withoutMark(folder)].some((each) => seriesLeft.has(folderSeriesOf(each))))
        return folder;
    }
  }
  return undefined;
}
