import { WELL_KNOWN } from './vocabulary.js';

export const MOST_NAMES = 100;
/** So many well-known names that were printed once, such as a final accuracy, outlast any flood of other names. */
const KEPT_RESULTS = 20;

const [UNKNOWN_ONCE, KNOWN_ONCE, UNKNOWN_CHANGING, KNOWN_CHANGING] = [0, 1, 2, 3];

export interface Named {
  /** How surely it is a measurement. The lowest are the first to make room. */
  rank: number;
}

export function firstRankOf(name: string): number {
  return WELL_KNOWN.test(name) ? KNOWN_ONCE : UNKNOWN_ONCE;
}

function isWellKnown({ rank }: Named): boolean {
  return rank === KNOWN_ONCE || rank === KNOWN_CHANGING;
}

export function hasChanged({ rank }: Named): boolean {
  return rank >= UNKNOWN_CHANGING;
}

export function noteChange(entry: Named): void {
  entry.rank = isWellKnown(entry) ? KNOWN_CHANGING : UNKNOWN_CHANGING;
}

export interface SavedNames<Entry> {
  entries: [name: string, entry: Entry][];
  evictions: number;
}

/** A map of bounded size, in which settings and floods of new names do not crowd out measurements. */
export class NameTable<Entry extends Named> {
  readonly entries: Map<string, Entry>;
  private evictions: number;

  constructor(saved?: SavedNames<Entry>) {
    this.entries = new Map(saved?.entries.map(([name, entry]) => [name, { ...entry }]));
    this.evictions = saved?.evictions ?? 0;
  }

  /** Undefined if there is no room for it. */
  admit(name: string, entry: Entry): Entry | undefined {
    if (this.entries.size >= MOST_NAMES && !this.evictFor(entry)) return undefined;
    this.entries.set(name, entry);
    return entry;
  }

  toJSON(): SavedNames<Entry> {
    return {
      entries: [...this.entries].map(([name, entry]) => [name, { ...entry }]),
      evictions: this.evictions,
    };
  }

  private evictFor(newcomer: Entry): boolean {
    let lowest = KNOWN_CHANGING;
    let names: string[] = [];
    this.entries.forEach(({ rank }, name) => {
      if (rank < lowest) [lowest, names] = [rank, []];
      if (rank === lowest) names.push(name);
    });
    const highestToGo = isWellKnown(newcomer) ? UNKNOWN_CHANGING : Number(names.length > KEPT_RESULTS);
    if (lowest > highestToGo) return false;
    // Scattered, not oldest first: of names that come round in turn, none would last until its second value.
    const scattered = Math.imul(++this.evictions, 0x9e3779b1) >>> 16;
    return this.entries.delete(names[scattered % names.length] ?? '');
  }
}
