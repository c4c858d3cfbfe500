import type { LogLine } from '../../../../shared/contracts/job.js';
import { type Curve, curveOf } from './curve.js';
import { printedNumbers } from './printed-numbers.js';
import { Trace } from './trace.js';

const MOST_NAMES = 200;
const ATTEMPT_START = /^\[baton\] Attempt (\d+) on worker /;

interface Series {
  traces: Trace[];
  count: number;
  first: number;
  latest: number;
  /** False for a setting that each attempt prints once. */
  isMeasured: boolean;
}

/** Turns a log, fed in order, into curves. Its memory does not grow with the log. */
export class CurveCollector {
  private readonly series = new Map<string, Series>();
  private attempt = 1;
  /** The last position printed, for scripts that give it a line of its own. */
  private step: number | undefined;
  private epoch: number | undefined;

  add({ source, text }: Pick<LogLine, 'source' | 'text'>): void {
    if (source === 'baton') {
      const attempt = ATTEMPT_START.exec(text)?.[1];
      if (attempt) [this.attempt, this.step, this.epoch] = [Number(attempt), undefined, undefined];
      return;
    }
    const { values, step, epoch, barStep } = printedNumbers(text);
    this.step = step ?? (epoch === undefined ? this.step : undefined);
    this.epoch = epoch ?? this.epoch;
    for (const [name, value] of values) this.record(name, value, step ?? barStep ?? this.step);
  }

  /** In the order of first mention, losses first. */
  curves(): Curve[] {
    return [...this.series]
      .filter(([, { isMeasured }]) => isMeasured)
      .map(([name, { traces, latest }]) => curveOf(name, traces, latest))
      .filter(({ points }) => points.length > 0)
      .sort((a, b) => Number(/loss/i.test(b.name)) - Number(/loss/i.test(a.name)));
  }

  private record(name: string, value: number, step: number | undefined): void {
    const series = this.series.get(name) ?? this.open(name, value);
    const sameAttempt = series.traces.at(-1)?.attempt === this.attempt;
    series.isMeasured ||= sameAttempt || !Object.is(value, series.first);
    series.latest = value;
    if (!Number.isFinite(value)) return;
    if (!sameAttempt) series.traces.push(new Trace(this.attempt));
    series.traces.at(-1)?.add({ value, order: ++series.count, step, epoch: this.epoch });
  }

  private open(name: string, value: number): Series {
    const series: Series = { traces: [], count: 0, first: value, latest: value, isMeasured: false };
    // A long dump of settings must not crowd out the measurements that follow it.
    if (this.series.size >= MOST_NAMES) {
      const setting = [...this.series].find(([, { isMeasured }]) => !isMeasured);
      if (!setting) return series;
      this.series.delete(setting[0]);
    }
    this.series.set(name, series);
    return series;
  }
}
