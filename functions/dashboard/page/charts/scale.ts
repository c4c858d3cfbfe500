import { digitsFor, extentOf, formatNumber } from './numbers.js';

export type Range = [from: number, to: number];

/**
 * The vertical scale. uPlot is given heights and not values, since it labels no axis beyond 1e17, which a run
 * that diverges soon passes, and its log scale may have no label at all between two powers of ten.
 */
export interface Scale {
  heightOf(value: number): number;
  range: Range;
  /** Heights to label, at most so many. Undefined where uPlot's own choice is good. */
  ticks: ((most: number) => number[]) | undefined;
  labels(heights: number[]): string[];
}

const EXPONENT_FROM = 1e6;
const MARGIN = 0.07;
// Smaller differences are the rounding of floating point.
const FLAT = 1e-11;

export function rangeOf(values: number[], margin = 0): Range {
  const [least, most] = extentOf(values);
  const size = Math.max(-least, most);
  const room = most - least > size * FLAT ? (most - least) * margin : size / 10 || 1;
  return [least - room, most + room];
}

function multiplesIn([from, to]: Range, step: number): number[] {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}

function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

function logTicks([from, to]: Range, most: number): number[] {
  const decades = to - from;
  if (decades < 1) {
    const values: Range = [10 ** from, 10 ** to];
    return multiplesIn(values, roundStep((values[1] - values[0]) / most)).map(Math.log10);
  }
  const factors = [
    [1, 2, 5],
    [1, 3],
  ].find(({ length }) => length * decades <= most);
  if (!factors) return multiplesIn([from, to], Math.max(1, roundStep(decades / most)));
  return multiplesIn([from - 1, to], 1)
    .flatMap((power) => factors.map((factor) => power + Math.log10(factor)))
    .filter((height) => height >= from && height <= to);
}

function labelsOf(values: number[]): string[] {
  const digits = digitsFor(values);
  return values.map((value) => formatNumber(value, digits, EXPONENT_FROM));
}

/** For a log scale, all values are above 0. */
export function scaleOf(values: number[], isLog: boolean): Scale {
  const [least, most] = extentOf(values);
  if (isLog) {
    const range = rangeOf([least, most].map(Math.log10), MARGIN);
    return {
      heightOf: Math.log10,
      range,
      ticks: (count) => logTicks(range, count),
      labels: (heights) => labelsOf(heights.map((height) => 10 ** height)),
    };
  }
  const unit = 10 ** Math.floor(Math.log10(Math.max(-least, most) || 1));
  return {
    heightOf: (value) => value / unit,
    range: rangeOf([least / unit, most / unit], MARGIN),
    ticks: undefined,
    labels: (heights) => labelsOf(heights.map((height) => height * unit)),
  };
}
