import { expect, test } from 'vitest';
import { timeLost } from '../../../shared/contracts/attempt-times.js';
import type { Attempt } from '../../../shared/contracts/job.js';

/** Takes when it started, ran its script, last saved and ended. */
function attempt(outcome: Attempt['outcome'], ...times: (number | null)[]) {
  const [started_at, script_started_at, last_checkpoint_at, ended_at] = times.map((time) =>
    time === null ? null : new Date(time).toISOString(),
  );
  return { outcome, started_at, script_started_at, last_checkpoint_at, ended_at } as Attempt;
}

const lost = attempt('lost', 0, 10, 50, 80);

test.each([
  ['a lost worker', 'COMPLETED', [lost, attempt('completed', 85, 90, 200, 200)], 30, 10],
  ['a job that still waits for a worker', 'QUEUED', [lost], 30, 920],
  ['a job that failed with its worker', 'FAILED', [lost], 30, 0],
  [
    'a second loss during set-up',
    'RUNNING',
    [lost, attempt('lost', 85, null, null, 95), attempt(null, 100, 110, null, null)],
    30,
    30,
  ],
  [
    'a crash, retried much later',
    'RUNNING',
    [attempt('failed', 0, 10, null, 40), attempt(null, 900, 910, null, null)],
    30,
    0,
  ],
  ['a drain', 'RUNNING', [attempt('drained', 0, 10, 50, 51), attempt(null, 60, 70, null, null)], 0, 0],
] as const)('the time lost to %s', (_name, state, attempts, unsaved, recovery) => {
  expect(timeLost({ state, attempts: [...attempts] }, 1000)).toEqual({ unsaved, recovery });
});
