import type { CurveDetails, JobMetrics, Points } from '../../shared/contracts/metrics.js';
import { curveOf, type Point } from './curve.js';
import type { Readings } from './readings.js';
import { withHighsAndLows } from './thinning.js';
import type { Trace } from './trace.js';

export { thinned } from './thinning.js';

const MOST_READINGS = 1000;

export interface SavedSeries {
  series: [name: string, { count: number; traces: Trace[] }][];
}

const pairs = (points: Point[]): Points => points.map(({ x, y }) => [x, y]);

/** Turns readings, added in the order of their lines, into series. Its size does not grow with the log. */
export class SeriesCollector {
  private readonly series: Map<string, SavedSeries['series'][number][1]>;

  constructor(saved?: SavedSeries) {
    this.series = new Map(saved?.series);
  }

  add({ attempt, step, epoch, values }: Readings): void {
    for (const [name, value] of values) {
      if (value === null) continue;
      const series = this.series.get(name) ?? { count: 0, traces: [] };
      this.series.set(name, series);
      let trace = series.traces.at(-1);
      if (trace?.attempt !== attempt) {
        trace = { attempt, readings: [] };
        series.traces.push(trace);
      }
      if (trace.readings.push({ value, order: ++series.count, step, epoch }) > MOST_READINGS)
        trace.readings = withHighsAndLows(trace.readings, MOST_READINGS / 2, (each) => each.value);
    }
  }

  view(): Pick<JobMetrics, 'metrics' | 'details'> {
    const metrics: [string, Points][] = [];
    const details: [string, CurveDetails][] = [];
    for (const [name, { count, traces }] of this.series) {
      if (count < 2) continue;
      const { axis, points, repeated } = curveOf(name, traces, 0);
      const attempts = points
        .filter(({ attempt }, index) => attempt !== points[index - 1]?.attempt)
        .map(({ attempt, x }) => ({ epoch: attempt, from: x }));
      metrics.push([name, pairs(points)]);
      details.push([name, { axis, exact: false, attempts, repeated: repeated.map(pairs) }]);
    }
    return { metrics: Object.fromEntries(metrics), details: Object.fromEntries(details) };
  }

  toJSON(): SavedSeries {
    return { series: [...this.series] };
  }
}
