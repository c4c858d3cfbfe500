import { baseNameOf, parentOf } from '../../../shared/runtime/file-names.js';
import { forEachSliced } from '../../../shared/runtime/loops.js';
import { excludedBy } from '../files/exclude.js';
import type { Found, Listing } from '../files/listing.js';
import { isAutoSave } from './auto-saves.js';
import { NUMBERED_SAVE } from './numbered-folders.js';
import { compareNumbers, numbersIn, withoutNumbers } from './series.js';

const COUNTS_STEPS = /^\D*(checkpoint|ckpt|chkpt|step|epoch|iter)\D*\d+\D*$/i;

interface Candidate {
  path: string;
  numbers: number[];
  /** When the newest file in it was written. */
  mtimeUs: number;
}

function newest(candidates: Candidate[]): Candidate | undefined {
  return candidates.sort((a, b) => compareNumbers(b.numbers, a.numbers) || b.mtimeUs - a.mtimeUs)[0];
}

/** The script's files and the folders that hold them, each with the time of its newest file. */
async function withFolders(written: Found[]): Promise<Map<string, number>> {
  const times = new Map<string, number>();
  await forEachSliced(written, ({ path: file, mtimeUs }) => {
    if (isAutoSave(file)) return;
    for (let path = file; path; path = parentOf(path))
      times.set(path, Math.max(mtimeUs, times.get(path) ?? 0));
  });
  return times;
}

/** The folder around a file that is one save of a numbered series. `model_v2/step_400/` means the inner one. */
export function saveFolderOf(file: string): string | undefined {
  const names = parentOf(file).split('/');
  const depth = [COUNTS_STEPS, NUMBERED_SAVE]
    .map((kind) => names.findIndex((name) => kind.test(name)))
    .find((at) => at >= 0);
  return depth === undefined ? undefined : names.slice(0, depth + 1).join('/');
}

/** The highest `checkpoint-N`; or else, of the series that was added to last, the highest folder. */
export async function latestCheckpointFolder(listing: Listing, written: Found[]): Promise<string | null> {
  const series = new Map<string, Candidate[]>();
  const times = await withFolders(written);
  const add = (name: string, path: string): void => {
    if (!series.has(name)) series.set(name, []);
    series.get(name)?.push({ path, numbers: numbersIn(baseNameOf(path)), mtimeUs: times.get(path) ?? 0 });
  };
  await forEachSliced(listing.values(), ({ type, path }) => {
    if (type !== 'folder' || isAutoSave(path)) return;
    if (/^checkpoint-\d+$/.test(baseNameOf(path))) add('', path);
    else if (times.has(path) && saveFolderOf(`${path}/file`) === path) add(withoutNumbers(path), path);
  });
  const highest = (series.has('') ? [series.get('') ?? []] : [...series.values()]).flatMap(
    (each) => newest(each) ?? [],
  );
  const countsSteps = ({ path }: Candidate): number => Number(COUNTS_STEPS.test(baseNameOf(path)));
  return highest.sort((a, b) => countsSteps(b) - countsSteps(a) || b.mtimeUs - a.mtimeUs)[0]?.path ?? null;
}

/** For `${latest:GLOB}`. The glob may start from the output folder, or from the job's, which holds it at `outputDir`. */
export async function latestMatch(
  glob: string,
  written: Found[],
  outputDir: string,
): Promise<string | undefined> {
  const matches = excludedBy([glob]);
  const candidates: Candidate[] = [];
  await forEachSliced(await withFolders(written), ([path, mtimeUs]) => {
    if (!matches(path) && !(glob.includes('/') && matches(`${outputDir}/${path}`))) return;
    const own = numbersIn(baseNameOf(path).replace(/\.[a-z]\w*$/i, ''));
    candidates.push({
      path,
      mtimeUs,
      numbers: own.length ? own : numbersIn(baseNameOf(saveFolderOf(path) ?? '')),
    });
  });
  return newest(candidates)?.path;
}
