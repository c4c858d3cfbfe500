import type { Axis, GroupMetrics } from '../../../../shared/contracts/metrics.js';
import { type Drawing, drawingOf, type Line } from '../charts/drawing.js';
import { betterWhen } from '../charts/main-metrics.js';
import { extentOf } from '../charts/numbers.js';

// A loss this many times as high as the usual run's highest has diverged.
const DIVERGED = 3;

export interface Overlay {
  drawing: Drawing | undefined;
  /** How many runs count by each axis, the most first. */
  axes: [Axis, number][];
  axis: Axis | undefined;
  /** Runs that leave the chart at its top. */
  cutOff: number;
}

interface Look {
  axis: string | null;
  isLog: boolean;
  colors: Map<string, string>;
  ticked: string[];
}

/** One diverged run would press all the others flat, so the scale leaves out its highs. */
function withoutDiverged(lines: Line[], ticked: string[]): { fitted: number[]; cutOff: number } {
  const extents = lines.map(({ key, points }) => ({ key, ends: extentOf(points.map(([, value]) => value)) }));
  const highs = extents.map(({ ends }) => ends[1]).sort((a, b) => a - b);
  const limit = DIVERGED * (highs[Math.floor((highs.length - 1) / 2)] ?? 0);
  const kept = extents.map(({ key, ends }) =>
    limit <= 0 || ticked.includes(key) ? ends : ends.filter((value) => value <= limit),
  );
  return { fitted: kept.flat(), cutOff: kept.filter(({ length }) => length < 2).length };
}

/** Steps and epochs cannot share an axis, so only the runs of one kind are drawn. */
export function overlayOf(
  { name, runs: all }: GroupMetrics,
  { isLog, colors, ticked, ...look }: Look,
): Overlay {
  const runs = all.filter(({ points }) => points.length > 0);
  const axes = [...new Set(runs.map((run) => run.axis))]
    .map((kind): [Axis, number] => [kind, runs.filter((run) => run.axis === kind).length])
    .sort((a, b) => b[1] - a[1]);
  const [axis] = axes.find(([kind]) => kind === look.axis) ?? axes[0] ?? [];
  if (!axis) return { drawing: undefined, axes, axis, cutOff: 0 };

  const order = [...colors.keys()].reverse();
  const alpha = Math.min(0.5, Math.max(0.1, 2.4 / Math.sqrt(runs.length)));
  const lines = runs
    .filter((run) => run.axis === axis)
    .sort((a, b) => order.indexOf(a.job_id) - order.indexOf(b.job_id))
    .map(({ job_id: key, points }): Line => {
      const color = colors.get(key);
      return color
        ? { key, points, color, width: 1.8 }
        : { key, points, color: 'var(--muted)', width: 1, alpha };
    });
  const { fitted, cutOff } =
    !isLog && betterWhen(name) === 'lower'
      ? withoutDiverged(lines, ticked)
      : { fitted: undefined, cutOff: 0 };
  return { drawing: drawingOf({ lines, axis, isLog, fitted }), axes, axis, cutOff };
}
