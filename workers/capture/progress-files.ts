import type { Found } from '../../shared/checkpoint/listing.js';
import { MIB } from '../../shared/runtime/units.js';
import type { Format } from './file-formats.js';
import { saveFolderOf } from './latest-save.js';
import { likelihoodOfSave, looksLikeModel, UNLIKELY, WEIGHTS } from './save-names.js';
import { seriesOf } from './series.js';

const LARGEST_PROGRESS_BYTES = 4 * MIB;
const REPORT_FORMATS: Format[] = ['text', 'json', 'sqlite'];
const SERIES_FOLLOWED = 1000;

/** How much of a save a file is. Anything large, binary, named like a model or in a numbered save is as much of one as can be. */
function standingOf({ path, size }: Found, format: Format): number {
  const likelihood = likelihoodOfSave(path);
  if (likelihood === UNLIKELY) return UNLIKELY;
  if (saveFolderOf(path)) return WEIGHTS;
  const isReport = size <= LARGEST_PROGRESS_BYTES && REPORT_FORMATS.includes(format) && !looksLikeModel(path);
  return isReport ? likelihood : WEIGHTS;
}

/** Finds the small files that are written twice in a row, with no save of a file of higher standing between. */
export class ProgressFiles {
  /** The number of series that are progress. It never falls. */
  count = 0;
  private highest = UNLIKELY;
  /** Series with their standing: written once since the last save, twice, and twice as the next look confirmed. */
  private readonly once = new Map<string, number>();
  private readonly twice = new Map<string, number>();
  private readonly restless = new Map<string, number>();

  has(path: string): boolean {
    return this.count > 0 && (this.restless.get(seriesOf(path)) ?? WEIGHTS) < this.highest;
  }

  /** Also false while that waits for the next look. */
  isSurelyNot(path: string): boolean {
    return !this.has(path) && (this.twice.get(seriesOf(path)) ?? WEIGHTS) >= this.highest;
  }

  /** Takes what one look found: the files that were begun, and those that were finished. */
  noteLook(begun: [Found, Format][], finished: [Found, Format][]): void {
    const all = [...begun, ...finished];
    const standing = Math.max(UNLIKELY, ...all.map((file) => standingOf(...file)));
    this.highest = Math.max(this.highest, standing);
    // A listing can miss a file that was written just before another, so the look after it has the last word.
    for (const [series, own] of this.twice) if (own >= standing) this.restless.set(series, own);
    this.twice.clear();
    for (const [series, own] of this.once)
      if (own < standing || this.once.size > SERIES_FOLLOWED) this.once.delete(series);
    const writtenBefore = new Set(this.once.keys());
    for (const [found, format] of finished) {
      const [series, own] = [seriesOf(found.path), standingOf(found, format)];
      if (own === WEIGHTS || found.size > LARGEST_PROGRESS_BYTES) continue;
      const wasFollowed = all.some(
        (other) => other[0].mtimeUs >= found.mtimeUs && standingOf(...other) > own,
      );
      if (!wasFollowed) (writtenBefore.has(series) ? this.twice : this.once).set(series, own);
    }
    this.count = [...this.restless.values()].filter((own) => own < this.highest).length;
  }
}
