import type { Reading, Trace } from './trace.js';

export interface Point {
  x: number;
  y: number;
  attempt: number;
}

export interface Curve {
  name: string;
  axis: 'step' | 'epoch' | 'reading';
  /** The run as it stands: where attempts overlap, the later one. */
  points: Point[];
  /** By attempt, what a later one did again. */
  repeated: Point[][];
  /** The newest value, which may be NaN or infinite and so not among the points. */
  latest: number;
}

type Position = (reading: Reading) => number | undefined;

/** An axis must place most readings, move, and never go back within an attempt. */
function fits(position: Position, attempts: Reading[][]): boolean {
  const placed = attempts.map((readings) => readings.flatMap((reading) => position(reading) ?? []));
  const all = placed.flat();
  return (
    all.length * 2 > attempts.flat().length &&
    all.every(Number.isFinite) &&
    new Set(all).size > 1 &&
    placed.every((xs) => xs.every((x, index) => x >= (xs[index - 1] ?? x)))
  );
}

function chooseAxis(attempts: Reading[][]): [Curve['axis'], Position] {
  const all = attempts.flat();
  const stepsStartOver = all.some(({ step = 0, epoch = 0 }, index) => {
    const before = all[index - 1];
    return (
      before?.step !== undefined && before.epoch !== undefined && epoch > before.epoch && step <= before.step
    );
  });
  const stepsPerEpoch = all.reduce((most, { step = 0 }) => Math.max(most, step), 0) + 1;
  const candidates: [Curve['axis'], Position][] = [
    stepsStartOver
      ? ['epoch', ({ epoch, step = 0 }) => (epoch === undefined ? undefined : epoch + step / stepsPerEpoch)]
      : ['step', ({ step }) => step],
    ['epoch', ({ epoch }) => epoch],
  ];
  return candidates.find(([, position]) => fits(position, attempts)) ?? ['reading', ({ order }) => order];
}

export function curveOf(name: string, traces: Trace[], latest: number): Curve {
  const attempts = traces.map((trace) => trace.readings);
  const [axis, position] = chooseAxis(attempts);
  const curve: Curve = { name, axis, points: [], repeated: [], latest };
  for (const [index, { attempt }] of traces.entries()) {
    const points = (attempts[index] ?? []).flatMap((reading) => {
      const x = position(reading);
      return x === undefined ? [] : [{ x, y: reading.value, attempt }];
    });
    const resumedAt = points[0]?.x ?? Number.POSITIVE_INFINITY;
    const overlap = curve.points.findIndex(({ x }) => x >= resumedAt);
    if (overlap >= 0) curve.repeated.push(curve.points.splice(overlap));
    curve.points.push(...points);
  }
  return curve;
}
