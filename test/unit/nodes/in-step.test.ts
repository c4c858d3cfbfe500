import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InStep } from '../../../workers/rounds/in-step.js';

/** Looks every 50 ms at members that begin saves at the given times. Gives the laggard at each look. */
function watch(saves: number[][], untilMs: number, knownWriters?: number[]) {
  const inStep = new InStep(saves.length, knownWriters);
  return Array.from({ length: untilMs / 50 + 1 }, (_, look) => {
    const now = look * 50;
    const made = saves.map((times) => times.filter((at) => at <= now));
    const beats = made.map((times) => {
      const gaps = times.slice(1).map((at, index) => at - (times[index] ?? 0));
      const gapMs = gaps.length > 0 ? Math.min(...gaps.slice(-4)) : undefined;
      return { saves: times.length, begunMsAgo: now - (times.at(-1) ?? 0), gapMs };
    });
    inStep.note(beats, now);
    return { now, counts: made.map(({ length }) => length), laggard: inStep.laggard(now) };
  });
}

const laggardAt = (...args: Parameters<typeof watch>) => watch(...args).at(-1)?.laggard;

test('a first save waits five seconds for a member of which nothing is known, and a resumed job does not', () => {
  expect(laggardAt([[0], []], 4900)).toBe(1);
  expect(laggardAt([[0], []], 5000)).toBeUndefined();
  expect(laggardAt([[0], []], 0, [0])).toBeUndefined();
});

test('a member that had a part in the last save is waited for, however long', () => {
  expect(laggardAt([[0], []], 60_000, [0, 1])).toBe(1);
  expect(laggardAt([[0], [0, 1000]], 60_000)).toBe(0);
});

test('it is no longer waited for once it has sat out two saves, until it saves again', () => {
  expect(laggardAt([[0, 10_000, 20_000], [0]], 20_000)).toBeUndefined();
  expect(laggardAt([[0, 10_000, 20_000, 30_000], [0]], 30_000)).toBeUndefined();
  expect(
    laggardAt(
      [
        [0, 10_000, 20_000, 30_000, 40_000],
        [0, 30_000],
      ],
      40_000,
    ),
  ).toBe(1);
});

test('a member that is very late with its first save completes that save', () => {
  const saves = [
    [0, 30_000],
    [8000, 38_000],
  ];
  expect([8000, 30_000, 38_000].map((ms) => laggardAt(saves, ms))).toEqual([undefined, 1, undefined]);
});

test('members that lag by less than half the time between saves are in step exactly when their counts are equal', () => {
  const runs = fc.record({
    periodMs: fc.integer({ min: 6, max: 240 }).map((n) => n * 50),
    lags: fc.array(fc.integer({ min: 0, max: 45 }), { minLength: 2, maxLength: 4 }),
  });
  fc.assert(
    fc.property(runs, ({ periodMs, lags }) => {
      const saves = lags.map((percent) => [0, 1, 2, 3].map((n) => (n + percent / 100) * periodMs));
      const looks = watch(
        saves,
        4 * periodMs,
        lags.map((_, rank) => rank),
      );
      expect(
        looks.filter(({ counts, laggard }) => (laggard === undefined) !== (new Set(counts).size === 1)),
      ).toEqual([]);
    }),
    { seed: 1, numRuns: 60 },
  );
});
