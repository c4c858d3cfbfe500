import { baseNameOf, parentOf } from '../../shared/runtime/file-names.js';
import { isNumberedSave } from '../checkpoint/detect/numbered-folders.js';
import { folderSeriesOf, numbersIn } from '../checkpoint/detect/series.js';
import type { Item, Removals } from './part.js';

const MARK = '(?:orbax-checkpoint-tmp|te?mp|staging|partial|part|incomplete|unfinished|new)';
const STAGING_MARK = new RegExp(`^[._]?${MARK}[-_.]+|[-_.]${MARK}(?:[-_.]?\\d+)?$`, 'i');

type Named = Pick<Item, 'path' | 'type'>;
type Changes = Removals & { written: Named[] };

/** What the last checkpoint holds. */
interface Stored<Written> {
  has(path: string): boolean;
  writtenBy(rank: number): Written[];
}

function beside(path: string, name: string): string {
  return path.slice(0, -baseNameOf(path).length) + name;
}

/** What `run/step-10` and `run/saving-step-10` share. */
function stepOf(path: string): string {
  return beside(path, numbersIn(baseNameOf(path)).join() || baseNameOf(path));
}

/** Tells what one member has renamed a folder to, if anything. */
function renamesBy({ written, removed, rotated }: Changes, stored: Stored<unknown>) {
  const present = new Set(written.flatMap(({ path, type }) => (type === 'folder' ? path : [])));
  const had = new Set([...present, ...rotated]);
  const gone = new Set([...removed, ...rotated]);
  const presentSeries = new Set([...present].map(folderSeriesOf));
  const saves = [...present].filter((path) => isNumberedSave(baseNameOf(path)));
  const saveOfStep = new Map(saves.map((path) => [stepOf(path), path]));
  return (folder: string): string | undefined => {
    if (present.has(folder)) return undefined;
    const name = baseNameOf(folder).replace(STAGING_MARK, '');
    const unmarked = beside(folder, name);
    // A quick save is renamed before any listing has shown its folder.
    const mayBeUnseen = isNumberedSave(name) && !stored.has(folder);
    if (unmarked !== folder && had.has(unmarked) && (gone.has(folder) || mayBeUnseen)) return unmarked;
    // A save that is rotated away leaves a newer one of its kind.
    const isRenamed = gone.has(folder) && !presentSeries.has(folderSeriesOf(folder));
    return isRenamed ? saveOfStep.get(stepOf(folder)) : undefined;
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
    const newName = members.map((newNameOf) => newNameOf(folder)).find(Boolean);
    if (newName) renamed.push(folder);
    const place = newName ?? inItsFolder(folder);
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
