import { MIB } from '../../../shared/runtime/units.js';
import type { Found } from '../files/listing.js';
import type { Format } from './file-formats.js';
import { saveFolderOf } from './latest-save.js';
import { likelihoodOfSave, looksLikeModel, UNLIKELY, WEIGHTS } from './save-names.js';
import { partPlayedBy, seriesOf } from './series.js';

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

/** A series that may be progress, since the save last began anew. */
interface Candidate {
  standing: number;
  writes: number;
  /** What has happened meanwhile to files of higher standing. */
  seen: Set<string>;
  isFollowed: boolean;
}

/**
 * Finds the small files that are written more often than the save: twice with no file of higher standing between,
 * or three times before any such file comes again.
 */
export class ProgressFiles {
  /** The number of series that are progress. It never falls. */
  count = 0;
  private highest = UNLIKELY;
  private readonly candidates = new Map<string, Candidate>();
  /** Series with their standing: written twice in a row, and known to be written more often. */
  private readonly twice = new Map<string, number>();
  private readonly restless = new Map<string, number>();

  has(path: string): boolean {
    return this.count > 0 && (this.restless.get(seriesOf(path)) ?? WEIGHTS) < this.highest;
  }

  /** Whether it is known not to be a progress file. False while the next look has yet to decide. */
  isSurelyNot(path: string): boolean {
    return !this.has(path) && (this.twice.get(seriesOf(path)) ?? WEIGHTS) >= this.highest;
  }

  /** Takes what one look found: the files that were begun, and those that were finished. */
  noteLook(begun: [Found, Format][], finished: [Found, Format][]): void {
    const events = [...begun, ...finished].map(([found, format], at) => ({
      name: `${at < begun.length ? 'began' : 'finished'} ${partPlayedBy(found.path)}`,
      standing: standingOf(found, format),
      mtimeUs: found.mtimeUs,
    }));
    const above = (standing: number): typeof events => events.filter((event) => event.standing > standing);
    this.highest = Math.max(this.highest, ...events.map(({ standing }) => standing));
    // A listing can miss a file that was written just before another, so the look after it has the last word.
    for (const [series, own] of this.twice) if (above(own).length === 0) this.restless.set(series, own);
    this.twice.clear();
    for (const [series, candidate] of this.candidates) {
      const names = above(candidate.standing).map(({ name }) => name);
      if (names.some((name) => candidate.seen.has(name)) || this.candidates.size > SERIES_FOLLOWED)
        this.candidates.delete(series);
      for (const name of names) candidate.seen.add(name);
      candidate.isFollowed ||= names.length > 0;
    }
    for (const [series, [found, format]] of new Map(finished.map((file) => [seriesOf(file[0].path), file]))) {
      const standing = standingOf(found, format);
      if (standing === WEIGHTS || found.size > LARGEST_PROGRESS_BYTES) continue;
      const before = this.candidates.get(series);
      const writes = (before?.writes ?? 0) + 1;
      if (writes >= 3) this.restless.set(series, standing);
      else if (before && !before.isFollowed) this.twice.set(series, standing);
      this.candidates.set(series, {
        standing,
        writes,
        seen: before?.seen ?? new Set(above(standing).map(({ name }) => name)),
        isFollowed: above(standing).some(({ mtimeUs }) => mtimeUs >= found.mtimeUs),
      });
    }
    this.count = [...this.restless.values()].filter((own) => own < this.highest).length;
  }
}
