import type { LogLine } from '../../shared/contracts/job.js';
import type { LatestMetrics } from '../../shared/contracts/metrics.js';
import { printedNumbers } from './printed-numbers.js';
import type { Readings } from './readings.js';

export type { Readings };

const MOST_NAMES = 100;
const ATTEMPT_START = /^\[baton\] Attempt (\d+) on worker /;

export interface SavedReader {
  attempt: number;
  step?: number;
  epoch?: number;
  latest: Readings['values'];
}

/** Reads every line of a log, in order. It can be saved and restored between any two lines. */
export class NumberReader {
  private place: Omit<SavedReader, 'latest'>;
  private readonly values: Map<string, number | null>;

  constructor({ latest, ...place }: SavedReader = { attempt: 1, latest: [] }) {
    this.place = place;
    this.values = new Map(latest);
  }

  read({ source, text, node }: Pick<LogLine, 'source' | 'text' | 'node'>): Readings | undefined {
    if (node) return undefined;
    if (source === 'baton') {
      const attempt = ATTEMPT_START.exec(text)?.[1];
      if (attempt) this.place = { attempt: Number(attempt) };
      return undefined;
    }
    const { place } = this;
    const printed = printedNumbers(text);
    place.step = printed.step ?? (printed.epoch === undefined ? place.step : undefined);
    place.epoch = printed.epoch ?? place.epoch;
    const values: Readings['values'] = [];
    for (const [name, number] of printed.values) {
      if (this.values.size >= MOST_NAMES && !this.values.has(name)) continue;
      const value = Number.isFinite(number) ? number : null;
      this.values.set(name, value);
      values.push([name, value]);
    }
    if (values.length === 0) return undefined;
    return { ...place, step: printed.step ?? printed.barStep ?? place.step, values };
  }

  latest(): LatestMetrics {
    return Object.fromEntries(this.values);
  }

  toJSON(): SavedReader {
    return { ...this.place, latest: [...this.values] };
  }
}
