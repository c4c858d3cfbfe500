import type { CurveDetails, Points } from '../../shared/contracts/metrics.js';
import { chooseAxis, type Evidence, type Position, type Reading } from './axes.js';
import type { Named } from './name-table.js';
import { withHighsAndLows } from './thinning.js';

/** What is kept of one name. */
export interface Curve extends Named {
  exact: boolean;
  evidence: Evidence;
  /** In the order read. */
  readings: Reading[];
  /** Stretches that a later attempt did again, once thinning has taken them out of `readings`. */
  repeated: Reading[][];
}

const MOST_REPEATS = 8;
/** A seam is where one attempt's readings follow another's. Thinning keeps both sides of this many of the latest. */
const MOST_SEAMS = 16;

interface Layout {
  /** The run as it stands: one reading for each position, in order. */
  current: Reading[];
  repeated: Reading[][];
}

function layOut({ readings, repeated: earlier }: Curve, position: Position): Layout {
  const current: Reading[] = [];
  const xs: number[] = [];
  const repeated = [...earlier];
  for (const reading of readings) {
    const x = position(reading);
    if (x === null) continue;
    const furthest = xs.at(-1) ?? Number.NEGATIVE_INFINITY;
    if (x <= furthest) {
      const isSameAttempt = current.at(-1)?.[1] === reading[1];
      if (isSameAttempt && x < furthest) continue;
      xs.length = xs.findLastIndex((each) => each < x) + 1;
      const replaced = current.splice(xs.length);
      if (!isSameAttempt) repeated.push(replaced);
    }
    current.push(reading);
    xs.push(x);
  }
  return { current, repeated: repeated.slice(-MOST_REPEATS) };
}

export function sizeOf({ readings, repeated }: Curve): number {
  return repeated.reduce((sum, { length }) => sum + length, readings.length);
}

function fewer(stretches: Reading[][], most: number): Reading[][] {
  const each = Math.max(2, Math.floor(most / stretches.length));
  return stretches.map((stretch) => withHighsAndLows(stretch, each, ([value]) => value));
}

/** Leaves about `most` readings or fewer: the ends, the seams, and the lowest and highest of each stretch. */
export function thin(curve: Curve, most: number): void {
  const [, position] = chooseAxis(curve.evidence);
  const { current, repeated } = layOut(curve, position);
  curve.repeated = fewer(repeated, most / 5);
  curve.readings = current;
  const [first, last] = [current[0], current.at(-1)];
  if (!first || !last || current.length <= most * 0.8) return;
  const seams = current.flatMap((reading, at) => (at > 0 && reading[1] !== current[at - 1]?.[1] ? at : []));
  const kept = new Set([0, current.length - 1]);
  for (const at of seams.slice(-Math.min(MOST_SEAMS, Math.ceil(most / 20)))) kept.add(at - 1).add(at);
  // Widths are powers of two, so that a later thinning joins whole stretches and the old part stays as dense as the new.
  const span = (position(last) ?? 0) - (position(first) ?? 0);
  const width = 2 ** Math.ceil(Math.log2(span / (most * 0.4)));
  const stretchOf = (reading: Reading): number => Math.floor((position(reading) ?? 0) / width);
  let stretch = { id: stretchOf(first), low: 0, high: 0 };
  for (const [at, reading] of current.entries()) {
    const id = stretchOf(reading);
    if (id !== stretch.id) {
      kept.add(stretch.low).add(stretch.high);
      stretch = { id, low: at, high: at };
    } else if (reading[0] < (current[stretch.low]?.[0] ?? 0)) stretch.low = at;
    else if (reading[0] > (current[stretch.high]?.[0] ?? 0)) stretch.high = at;
  }
  kept.add(stretch.low).add(stretch.high);
  curve.readings = current.filter((_, at) => kept.has(at));
}

export function viewOf(curve: Curve): { points: Points; details: CurveDetails } {
  const [axis, position] = chooseAxis(curve.evidence);
  const { current, repeated } = layOut(curve, position);
  const pointsOf = (readings: Reading[]): Points =>
    readings.flatMap((reading): Points => {
      const x = position(reading);
      return x === null ? [] : [[x, reading[0]]];
    });
  const attempts = current
    .filter((reading, at) => reading[1] !== current[at - 1]?.[1])
    .map((reading) => ({ epoch: reading[1], from: position(reading) ?? 0 }));
  return {
    points: pointsOf(current),
    details: {
      axis,
      exact: curve.exact,
      attempts,
      repeated: repeated.map(pointsOf).filter(({ length }) => length),
    },
  };
}
