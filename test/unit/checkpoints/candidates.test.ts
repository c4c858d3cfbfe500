import { expect, test } from 'vitest';
import { resumeCandidates } from '../../../workers/attempt/resume/candidates.js';

const candidatesOf = (...ages: number[]) =>
  resumeCandidates({
    checkpoints: ages.map((created_at) => ({ created_at, resumable: created_at % 10 !== 9 })),
  }).map(({ created_at }) => created_at);

test('checkpoints are resumed from newest first, but never what a crash left', () => {
  expect(candidatesOf(9, 3, 2, 1)).toEqual([3, 2, 1]);
});

test('those that a retry passed over stay rejected, also once newer ones exist', () => {
  expect(candidatesOf(2, 4, 3, 1)).toEqual([2, 1]);
  expect(candidatesOf(5, 2, 4, 3, 1)).toEqual([5, 2, 1]);
});
