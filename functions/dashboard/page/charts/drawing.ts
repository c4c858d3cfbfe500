import uPlot from 'uplot';
import type { Axis, Points } from '../../../../shared/contracts/metrics.js';
import { type Range, rangeOf, type Scale, scaleOf } from './scale.js';

export interface Line {
  key: string;
  points: Points;
  /** A CSS colour, which may use the theme's variables. */
  color: string;
  width: number;
  alpha?: number;
}

export interface Figure {
  /** Later ones are drawn on top. */
  lines: Line[];
  axis: Axis;
  isLog: boolean;
  /** The values that must be in view. Default: all. */
  fitted?: number[];
}

/** A figure without the points that its scale cannot show. */
export interface Drawing {
  lines: Line[];
  axis: Axis;
  across: Range;
  scale: Scale;
}

const FONT = '11px -apple-system, "Segoe UI", Inter, Roboto, "Helvetica Neue", Arial, sans-serif';
const CHARACTER_PX = 6.4;
const ROW_PX = 26;
const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
// A canvas drops a path whose coordinates are too large, so a line ends this many heights outside the plot.
const FARTHEST = 1000;

export function drawingOf({ lines: all, axis, isLog, fitted }: Figure): Drawing | undefined {
  const isShown = (value: number): boolean => !isLog || value > 0;
  const lines = all
    .map((line) => ({ ...line, points: line.points.filter(([, value]) => isShown(value)) }))
    .filter(({ points }) => points.length > 0);
  if (lines.length === 0) return undefined;
  const points = lines.flatMap((line) => line.points);
  const values = fitted?.some(isShown) ? fitted.filter(isShown) : points.map(([, value]) => value);
  return { lines, axis, across: rangeOf(points.map(([x]) => x)), scale: scaleOf(values, isLog) };
}

function heightIn({ heightOf, range: [from, to] }: Scale, value: number): number {
  const reach = (to - from) * FARTHEST;
  return Math.min(to + reach, Math.max(from - reach, heightOf(value)));
}

/** Where a point lies, as parts of the plot's width and height, from its top left. */
export function placeOf({ across, scale }: Drawing, [x, value]: Points[number]): [left: number, top: number] {
  const partOf = ([from, to]: Range, at: number): number => (at - from) / (to - from);
  return [partOf(across, x), 1 - partOf(scale.range, heightIn(scale, value))];
}

/** A canvas knows nothing of CSS variables, so an element works each colour out. */
function colorsIn(element: HTMLElement): (color: string) => string {
  const known = new Map<string, string>();
  return (color) => {
    if (!known.has(color)) {
      element.style.color = color;
      known.set(color, getComputedStyle(element).color);
    }
    return known.get(color) as string;
  };
}

function positionLabels(positions: number[]): string[] {
  const areRound = positions.every((x) => x % 1000 === 0) && positions.some((x) => x >= 10_000);
  const notation = areRound ? 'compact' : 'standard';
  return positions.map(new Intl.NumberFormat('en', { notation, maximumFractionDigits: 6 }).format);
}

function axesOf({ axis, scale }: Drawing, text: string, grid: string): uPlot.Axis[] {
  const common = { font: FONT, stroke: text, ticks: { show: false }, gap: 5 };
  const { ticks } = scale;
  const longest = (labels: string[] | null): number => Math.max(4, ...(labels ?? []).map((l) => l.length));
  return [
    {
      ...common,
      size: 22,
      // Only a narrow stretch far from 0 has labels with many digits.
      space: (_plot, _axis, from, to) => (from > to / 2 ? Math.max(50, 10 * to.toFixed().length) : 50),
      ...(axis !== 'epoch' && { incrs: WHOLE_STEPS }),
      values: (_plot, positions) => positionLabels(positions),
      grid: { show: false },
      border: { show: true, stroke: grid, width: 1 },
    },
    {
      ...common,
      scale: 'y',
      space: ROW_PX,
      size: (_plot, labels) => Math.ceil(8 + CHARACTER_PX * longest(labels)),
      ...(ticks && { splits: ({ height }: uPlot) => ticks(Math.floor(height / ROW_PX) - 1) }),
      values: (_plot, heights) => scale.labels(heights),
      grid: { stroke: grid, width: 1 },
    },
  ];
}

/** Fills `element`, and reports the box inside the axes. */
export function draw(drawing: Drawing, element: HTMLElement, onPlaced: (box: uPlot.BBox) => void): uPlot {
  const { lines, across, scale } = drawing;
  const colorOf = colorsIn(element);
  const series = lines.map(({ points, color, width, alpha = 1 }): uPlot.Series => {
    const lone: Partial<uPlot.Series> = { paths: dotOf, fill: colorOf(color) };
    return {
      facets: [{ scale: 'x' }, { scale: 'y' }],
      stroke: colorOf(color),
      width,
      alpha,
      pxAlign: false,
      ...(points.length === 1 && lone),
    };
  });
  // In this mode each series has positions of its own, as runs print at different steps. The types lack its data.
  const data = lines.map(({ points }) => [
    points.map(([x]) => x),
    points.map(([, value]) => heightIn(scale, value)),
  ]);
  function reportBox({ bbox: { left, top, width, height } }: uPlot): void {
    const ratio = uPlot.pxRatio;
    onPlaced({ left: left / ratio, top: top / ratio, width: width / ratio, height: height / ratio });
  }
  return new uPlot(
    {
      mode: 2,
      width: element.clientWidth,
      height: element.clientHeight,
      padding: [12, Math.max(12, 4 * across[1].toFixed().length), 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: false, range: across }, y: { range: scale.range } },
      axes: axesOf(drawing, colorOf('var(--muted)'), colorOf('var(--line)')),
      series: [{}, ...series],
      hooks: { setSize: [reportBox] },
    },
    [null, ...data] as unknown as uPlot.AlignedData,
    element,
  );
}

function dotOf(plot: uPlot, index: number): uPlot.Series.Paths {
  const [[x = 0], [height = 0]] = plot.data[index] as unknown as [number[], number[]];
  const dot = new Path2D();
  dot.arc(plot.valToPos(x, 'x', true), plot.valToPos(height, 'y', true), 2 * uPlot.pxRatio, 0, 2 * Math.PI);
  return { stroke: dot, fill: dot };
}
