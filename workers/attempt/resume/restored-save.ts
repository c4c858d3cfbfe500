import { baseNameOf } from '../../../shared/runtime/file-names.js';
import { isAutoSave } from '../../checkpoint/detect/auto-saves.js';
import { saveFolderOf } from '../../checkpoint/detect/latest-save.js';
import { likelihoodOfSave, POSSIBLE, WEIGHTS } from '../../checkpoint/detect/save-names.js';
import { SETTLE_MS } from '../../checkpoint/detect/save-rhythm.js';
import { compareNumbers, numbersIn } from '../../checkpoint/detect/series.js';
import type { Found } from '../../checkpoint/files/listing.js';

const MOST_WATCHED = 128;
/** Beside its weights, a save has small files such as a scheduler's state. Reading only those is no resume. */
const SMALLEST_SHARE_OF_BULK = 1 / 10;

/** What differs from run to run in a name: a random id, a date, a time, a count of runs, a loss. */
const CHANGES_EACH_RUN = new RegExp(
  [
    /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/,
    /(?<!\d)(19|20)\d\d[-_./]?[01]\d[-_./]?[0-3]\d([-_T/ ]?\d\d([-_:.h]?\d\d){1,2})?(?!\d)/,
    /((jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\d\d_)?\d\d[-_:]\d\d[-_:]\d\d/,
    /(?<!\d)1\d{9}(\d{3}|\.\d+)?(?!\d)/,
    /(?<![a-z0-9])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}(?![a-z0-9])/,
    /\btmp\w{8}\b|\bversion_\d+|(?<=\b(exp|train))\d+(?=\/)|-v\d+(?=\.ckpt$)/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gi',
);
const STEP_NUMBER = /(?<=(?:step|iter|iteration|epoch|checkpoint|ckpt|chkpt)s?[-_=.]?|weights\.)\d+/gi;
const NAMED_LIKE_CHECKPOINT = /checkpoint|ckpt|chkpt|snapshot|last|best|resume|epoch|step/i;

/** The path as any run of the script would spell it. */
function lastingPath(path: string): string {
  const lasting = path.replace(CHANGES_EACH_RUN, '');
  // Beside a step, a decimal is a loss. Elsewhere it may be the learning rate that tells a sweep's runs apart.
  return baseNameOf(lasting).search(STEP_NUMBER) >= 0 ? lasting.replace(/\d+\.\d+(?=[^/]*$)/g, '') : lasting;
}

function isStepZero(lasting: string): boolean {
  const numbers = numbersIn(baseNameOf(saveFolderOf(lasting) ?? lasting).replace(/\.\w+$/, ''));
  return numbers.length > 0 && numbers.every((number) => number === 0);
}

function seriesOf(lasting: string): string {
  return lasting.replace(/\d+(\.\d+)?/g, (number, decimals) => (decimals ? number : '#'));
}

/** What a script's own files in a restored checkpoint amount to, going by their names, sizes and times. */
export class RestoredSave {
  /** How surely the best of them is a save. */
  readonly likelihood: number;
  /** The substance of the newest save, largest first. Empty if nothing looks like one. */
  readonly newest: Found[];
  /** The files whose reads matter. */
  readonly watched: Found[];
  /** Whether `watched` has every file that the script could resume from. */
  readonly isWatchedWhole: boolean;
  private readonly bulk: Set<Found>;

  /** With `isOneOfSeveralNodes`, the script here may load just its own shard, however small, and leave the rest to others. */
  constructor(
    written: Found[],
    private readonly isOneOfSeveralNodes = false,
  ) {
    const files = written
      .filter(({ path, size }) => size > 0 && !isAutoSave(path))
      .sort((a, b) => b.mtimeUs - a.mtimeUs);
    this.likelihood = files.reduce((best, { path }) => Math.max(best, likelihoodOfSave(path)), POSSIBLE);
    const best = files.filter(({ path }) => likelihoodOfSave(path) === this.likelihood);
    const largest = best.reduce((most, { size }) => Math.max(most, size), 0);
    const bulk = best.filter(({ size }) => size >= largest * SMALLEST_SHARE_OF_BULK);
    this.bulk = new Set(bulk);
    const gap = bulk.findIndex(
      (file, at) => (bulk[at - 1] ?? file).mtimeUs - file.mtimeUs > SETTLE_MS * 1000,
    );
    this.newest = bulk
      .slice(0, Math.min(MOST_WATCHED, gap < 0 ? bulk.length : gap))
      .sort((a, b) => b.size - a.size);
    // Without weights to go by, the script's state may be in any file.
    const isInBulk = this.likelihood === WEIGHTS && !isOneOfSeveralNodes;
    const candidates = isInBulk ? bulk : [...new Set([...(isOneOfSeveralNodes ? bulk : []), ...files])];
    this.watched = candidates.slice(0, MOST_WATCHED);
    this.isWatchedWhole = isInBulk || candidates.length <= MOST_WATCHED;
  }

  /** Weights that are neither the last saved nor named like a checkpoint may be a download that every run reads. */
  isLoadedByReading(file: Found): boolean {
    const isCheckpoint = NAMED_LIKE_CHECKPOINT.test(file.path) || saveFolderOf(file.path) !== undefined;
    return this.bulk.has(file) && (isCheckpoint || this.newest.includes(file));
  }

  mayHoldState(file: Found): boolean {
    return this.isOneOfSeveralNodes || this.likelihood < WEIGHTS || this.isLoadedByReading(file);
  }

  couldBeNewSave({ type, path }: Found): boolean {
    return type === 'file' && !isAutoSave(path) && likelihoodOfSave(path) >= this.likelihood;
  }

  /** Whether the path is that of the newest save made once more, and not of the next fold, seed or stage. */
  isRedoneBy(path: string): boolean {
    const lasting = lastingPath(path);
    // A script may save step 0 before it looks for something to load.
    if (isStepZero(lasting) && !this.newest.every((each) => isStepZero(lastingPath(each.path)))) return false;
    return this.newest.some((restored) => {
      const before = lastingPath(restored.path);
      if (seriesOf(lasting) !== seriesOf(before)) return false;
      const differsOnlyInStep = lasting.replace(STEP_NUMBER, '') === before.replace(STEP_NUMBER, '');
      return (
        (differsOnlyInStep && this.likelihood === WEIGHTS) ||
        compareNumbers(numbersIn(lasting), numbersIn(before)) <= 0
      );
    });
  }
}
