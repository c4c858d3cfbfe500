import { baseNameOf, parentOf } from '../../../shared/runtime/file-names.js';

const TEMPORARY = /(\.(tmp|temp|new|part|partial|swp)([.-]?\w+)?|~)$/i;
const STEP_NUMBER = /((?:checkpoint|ckpt|chkpt|step|epoch|iter)[a-z]*[-_=]?)\d+|\d+\.\d+/gi;
const FIRST_NUMBERED_FOLDER = /[^/\d]*\d[^/]*\//;
const PIECE_OF_A_SAVE = /\d-?of-?\d|shard|rank|part|chunk|layer|\.distcp$/i;
const SAMPLE = /\.(png|jpe?g|gif|svg|mp4|wav)$/i;

/** Whether it is named like a file that is about to be renamed. */
export function isTemporary(path: string): boolean {
  return TEMPORARY.test(path);
}

/** What successive versions of a file share: `step-10/a.pt.tmp` and `step-20/a.pt` are one series, `a1.pt` and `a2.pt` two. */
export function seriesOf(path: string): string {
  const lasting = path
    .replace(TEMPORARY, '')
    .replace(FIRST_NUMBERED_FOLDER, (name) => (PIECE_OF_A_SAVE.test(name) ? name : withoutNumbers(name)));
  return SAMPLE.test(lasting) ? withoutNumbers(lasting) : lasting.replace(STEP_NUMBER, '$1#');
}

/** Coarser than a series: `model-10.pt` and `model-20.pt` play the same part in successive saves. Shards 1 and 2 do not. */
export function partPlayedBy(path: string): string {
  const name = baseNameOf(path);
  return `${withoutNumbers(parentOf(path))}/${PIECE_OF_A_SAVE.test(name) ? name : withoutNumbers(name)}`;
}

/** What the numbered folders that lie side by side share: `run/step-10` and `run/step-20`. */
export function folderSeriesOf(path: string): string {
  return `${parentOf(path)}/${withoutNumbers(baseNameOf(path))}`;
}

/** Whole numbers only: one with a decimal point is a loss or a learning rate. */
export function numbersIn(text: string): number[] {
  return [...text.matchAll(/\d+(\.\d+)?/g)].flatMap(([digits, decimals]) => (decimals ? [] : Number(digits)));
}

export function compareNumbers(a: number[], b: number[]): number {
  const at = a.findIndex((number, index) => number !== b[index]);
  return at < 0 ? a.length - b.length : (a[at] as number) - (b[at] ?? -1);
}

export function withoutNumbers(text: string): string {
  return text.replace(/\d+(\.\d+)?/g, '#');
}
