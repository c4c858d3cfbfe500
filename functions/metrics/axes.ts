import type { Axis } from '../../shared/contracts/metrics.js';
import type { Readings } from './readings.js';

/** One value of one name. A list, because thousands are stored. */
export type Reading = [
  value: number,
  attempt: number,
  /** Its place among the readings of its name, from 1. */
  order: number,
  step: number | null,
  epoch: number | null,
  /** The step's total. Without a step, its place among the readings of its epoch. */
  within: number | null,
];

/** How a step or an epoch has moved within attempts. */
interface Movement {
  placed: number;
  forward: number;
  back: number;
  /** It went back and counted on from there, as in a second training. */
  hasRestarted: boolean;
  /** Both of this attempt; -1 before its first reading. */
  furthest: number;
  last: number;
}

/** What decides the axis of a series. It is gathered from every reading, also those that thinning drops. */
export interface Evidence {
  count: number;
  attempts: number;
  step: Movement;
  epoch: Movement;
  last?: Reading;
  /** Readings whose step is a bare count, and those of them that have no epoch. */
  counted: number;
  countedWithoutEpoch: number;
  lowestStep?: number;
  highestStep: number;
  mostInAnEpoch: number;
  stepsStartOver?: true;
  hasEpochZero?: true;
  hasPartialEpochs?: true;
}

export type Position = (reading: Reading) => number | null;

export function noEvidence(): Evidence {
  const still = { placed: 0, forward: 0, back: 0, hasRestarted: false, furthest: -1, last: -1 };
  const counts = {
    count: 0,
    attempts: 0,
    counted: 0,
    countedWithoutEpoch: 0,
    highestStep: 0,
    mostInAnEpoch: 1,
  };
  return { ...counts, step: { ...still }, epoch: { ...still } };
}

function move(movement: Movement, to: number): void {
  const { furthest, last } = movement;
  movement.placed++;
  movement.last = to;
  movement.furthest = Math.max(furthest, to);
  if (to > furthest && furthest >= 0) movement.forward++;
  if (to < last) movement.back++;
  if (to < furthest && to > last) movement.hasRestarted = true;
}

/** Notes a value, and returns it as it is to be stored. */
export function observe(evidence: Evidence, readings: Readings, value: number): Reading {
  const { attempt, placedBy, epoch = null } = readings;
  const [lastValue, lastAttempt, , lastStep = null, lastEpoch = null, lastWithin] = evidence.last ?? [];
  const isSameAttempt = attempt === lastAttempt;
  if (!isSameAttempt) {
    evidence.attempts++;
    for (const movement of [evidence.step, evidence.epoch]) movement.furthest = movement.last = -1;
  }
  // Several processes or log handlers may print the same line.
  const isEcho = isSameAttempt && readings.step === undefined && epoch !== null && epoch === lastEpoch;
  if (isEcho && value === lastValue && evidence.last) return evidence.last;
  const isSameStep = readings.step === evidence.step.last;
  // A step on a line of its own places only the first value after it.
  const step = placedBy === 'earlier line' && isSameStep ? null : (readings.step ?? null);
  let within = readings.of ?? null;
  if (step !== null) {
    move(evidence.step, step);
    evidence.lowestStep = Math.min(evidence.lowestStep ?? step, step);
    evidence.highestStep = Math.max(evidence.highestStep, step);
    if (
      epoch !== null &&
      lastEpoch !== null &&
      epoch >= lastEpoch + 1 &&
      lastStep !== null &&
      step <= lastStep
    )
      evidence.stepsStartOver = true;
  } else if (epoch !== null) {
    within = isSameAttempt && epoch === lastEpoch && lastStep === null ? (lastWithin ?? 0) + 1 : 1;
    evidence.mostInAnEpoch = Math.max(evidence.mostInAnEpoch, within);
  }
  if (placedBy === 'count') {
    evidence.counted++;
    if (epoch === null) evidence.countedWithoutEpoch++;
    // A quick bar is only seen when it is full. With another value, it is another bar.
    if (isSameStep && step === within && value !== lastValue) evidence.step.back++;
  }
  if (epoch !== null) move(evidence.epoch, epoch);
  if (epoch !== null && !Number.isInteger(epoch)) evidence.hasPartialEpochs = true;
  if (readings.hasEpochZero || (epoch === 0 && lastEpoch === 0 && isSameAttempt))
    evidence.hasEpochZero = true;
  evidence.last = [value, attempt, ++evidence.count, step, epoch, within];
  return evidence.last;
}

/** An axis must give most readings a position, and go forward. A rare step back, as in a line on the best epoch, is allowed. */
function fits(
  { placed, forward, back, hasRestarted }: Movement,
  readings: number,
  attempts: number,
): boolean {
  const moves = forward > 0 ? back === 0 || back * 2 < forward : placed <= attempts;
  return placed * 2 > readings && moves && !hasRestarted;
}

/** A reading within an epoch is placed by how many epochs are done, so the end of "Epoch 6/6" is 6. */
function byEpoch(evidence: Evidence, hasStepsWithin: boolean): Position {
  const { epoch: movement, attempts, lowestStep, highestStep, mostInAnEpoch } = evidence;
  const first = evidence.hasEpochZero ? 0 : 1;
  const stepsPerEpoch = highestStep + (lowestStep === 0 ? 1 : 0);
  const hasManyInEach = movement.placed >= 2 * (movement.forward + attempts);
  if (evidence.hasPartialEpochs || !(hasStepsWithin || hasManyInEach)) return (reading) => reading[4];
  return ([, , , step, epoch, within]) => {
    if (epoch === null) return null;
    if (!hasStepsWithin) return epoch - first + (step === null ? (within ?? 1) / mostInAnEpoch : 1);
    return epoch - first + (step === null ? 1 : step / (within ?? stepsPerEpoch));
  };
}

export function chooseAxis(evidence: Evidence): [Axis, Position] {
  const { count, attempts, step, epoch, counted, stepsStartOver } = evidence;
  const stepFits = !stepsStartOver && fits(step, count, attempts);
  // Until a second epoch shows otherwise, a bar in an epoch is taken to count that epoch's batches.
  const isInFirstEpoch = counted > 0 && epoch.placed * 2 > count && epoch.forward === 0 && attempts === 1;
  if (stepFits && isInFirstEpoch && evidence.last?.[5]) return ['epoch', byEpoch(evidence, true)];
  if (stepFits) return ['step', (reading) => reading[3]];
  const withEpoch = count - evidence.countedWithoutEpoch;
  if (fits(epoch, withEpoch, stepsStartOver ? count : attempts) && (epoch.placed > 1 || count === 1))
    return ['epoch', byEpoch(evidence, stepsStartOver === true)];
  return ['reading', (reading) => reading[2]];
}
