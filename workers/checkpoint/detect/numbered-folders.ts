import { baseNameOf, quoted } from '../../../shared/runtime/file-names.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import type { Found, Listing } from '../files/listing.js';
import { LIKELY, likelihoodOfSave } from './save-names.js';
import { compareNumbers, folderSeriesOf, numbersIn, withoutNumbers } from './series.js';

/** Folders whose names say that each is one save. */
export const NUMBERED_SAVE =
  /^\d+\D*$|(checkpoint|ckpt|chkpt|step|epoch|iter)\D*\d|(save|snapshot|model)\D*\d+\D*$/i;
/** These fill up over hours. */
const NUMBERED_RUN = /fold|version|seed|trial/i;

/** The outermost folder on this path whose name says that it is one save. */
export function numberedSaveOf(path: string): string | undefined {
  const folders = path.split('/').slice(0, -1);
  const at = folders.findIndex(isNumberedSave);
  return at < 0 ? undefined : folders.slice(0, at + 1).join('/');
}

export function isNumberedSave(name: string): boolean {
  return NUMBERED_SAVE.test(name);
}

export interface SeriesRules {
  isBackground: (path: string) => boolean;
  /** For a folder whose name does not say what it is. */
  mayBeOneSave: (path: string) => boolean;
  /** False for a folder that the next need not resemble, such as one that more nodes wrote. */
  isPattern: (path: string) => boolean;
}

/** The newest folder of a series, which lacks something that the one before it has. */
export interface Unfinished {
  why: string;
  /** The listing without it, if that is a whole save which has not been captured yet. */
  without: Listing | undefined;
}

interface Numbered {
  path: string;
  numbers: number[];
}

/** The two highest of each series, highest first. */
async function newestPairs(listings: Listing[]): Promise<Numbered[][]> {
  const series = new Map<string, Numbered[]>();
  for (const listing of listings) {
    await forEachSliced(listing.values(), ({ path, type }) => {
      const numbers = type === 'folder' ? numbersIn(baseNameOf(path)) : [];
      if (numbers.length === 0) return;
      const key = folderSeriesOf(path);
      const others = (series.get(key) ?? []).filter((other) => other.path !== path);
      series.set(
        key,
        [...others, { path, numbers }].sort((a, b) => compareNumbers(b.numbers, a.numbers)).slice(0, 2),
      );
    });
  }
  return [...series.values()];
}

async function filesIn(listing: Listing, folder: string, { isBackground }: SeriesRules): Promise<Found[]> {
  const files: Found[] = [];
  const prefix = `${folder}/`;
  await forEachSliced(listing.values(), (found) => {
    if (found.type !== 'folder' && found.path.startsWith(prefix) && !isBackground(found.path))
      files.push(found);
  });
  return files;
}

/** Names are compared without their numbers, which may hold the step. */
async function firstLacking(wanted: Found[], present: Found[]): Promise<Found | undefined> {
  const shapeOf = ({ path }: Found): string => withoutNumbers(path);
  const counts = new Map<string, number>();
  await forEachSliced(present, (file) => counts.set(shapeOf(file), (counts.get(shapeOf(file)) ?? 0) + 1));
  let lacking: Found | undefined;
  await forEachSliced(wanted, (file) => {
    const left = counts.get(shapeOf(file)) ?? 0;
    if (left === 0) lacking ??= file;
    else counts.set(shapeOf(file), left - 1);
  });
  return lacking;
}

/** Undefined if anything else was written after the folder before, since that may belong to the unfinished save. */
async function listingWithout(
  listing: Listing,
  folder: string,
  filesBefore: Found[],
  { isBackground }: SeriesRules,
): Promise<Listing | undefined> {
  const savedAt = filesBefore.reduce((latest, { ctimeMs }) => Math.max(latest, ctimeMs), 0);
  const rest = new Map<string, Found>();
  let mixed = false;
  await forEachSliced(listing.values(), (found) => {
    if (`${found.path}/`.startsWith(`${folder}/`)) return;
    mixed ||= found.type !== 'folder' && found.ctimeMs > savedAt && !isBackground(found.path);
    rest.set(found.path, found);
  });
  return mixed ? undefined : rest;
}

/** `captured` is the listing of the last checkpoint, which remembers a folder that has since been rotated away. */
export async function findUnfinished(
  listing: Listing,
  captured: Listing,
  rules: SeriesRules,
): Promise<Unfinished | undefined> {
  for (const [newest, before] of await newestPairs([listing, captured])) {
    if (!newest || !before || captured.has(newest.path) || !rules.isPattern(before.path)) continue;
    const name = baseNameOf(newest.path);
    const isNamedSo = isNumberedSave(name);
    if (!isNamedSo && (NUMBERED_RUN.test(name) || ![newest.path, before.path].every(rules.mayBeOneSave)))
      continue;
    const wasCaptured = captured.has(before.path);
    const onDisk = await filesIn(listing, before.path, rules);
    const remembered = await filesIn(captured, before.path, rules);
    const wanted = onDisk.length >= remembered.length ? onDisk : remembered;
    if (!isNamedSo && !wanted.some(({ path }) => likelihoodOfSave(path) >= LIKELY)) continue;
    const lacking = await firstLacking(wanted, await filesIn(listing, newest.path, rules));
    if (!lacking) continue;
    return {
      why: `${quoted(newest.path)} looks unfinished: it has nothing like ${quoted(lacking.path)}`,
      without: wasCaptured ? undefined : await listingWithout(listing, newest.path, wanted, rules),
    };
  }
  return undefined;
}
