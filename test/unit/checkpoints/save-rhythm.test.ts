import { expect, test } from 'vitest';
import { SaveRhythm, SETTLE_MS } from '../../../workers/checkpoint/detect/save-rhythm.js';

/** How long Baton waits after `file`, having seen `saves` saves with these pauses after their files. */
function waitAfter(file, saves, pauses) {
  const rhythm = new SaveRhythm();
  let now = 0;
  for (let save = 0; save < saves; save++) {
    for (const [name, ms] of Object.entries<number>(pauses)) {
      now += ms;
      rhythm.recordPause(name, ms, now);
    }
  }
  return rhythm.settleMsAfter(file, now);
}

test('the wait shortens as evidence of frequent, even saves grows', () => {
  const waits = [1, 2, 7, 8].map((saves) => waitAfter('last.pt', saves, { 'last.pt': 2000 }));
  expect(waits).toEqual([SETTLE_MS, 1200, 1200, 400]);
});

test('a script that pauses within its saves never gets the shortest wait', () => {
  const pauses = { 'model.pt': 500, 'optim.pt': 2000 };
  expect(waitAfter('model.pt', 20, pauses)).toBe(SETTLE_MS);
  expect(waitAfter('optim.pt', 20, pauses)).toBe(1200);
});

test('rare saves, and a file that has not ended a save before, get the full wait', () => {
  expect(waitAfter('last.pt', 20, { 'last.pt': 4000 })).toBe(SETTLE_MS);
  expect(waitAfter('best.pt', 20, { 'last.pt': 2000 })).toBe(SETTLE_MS);
});
