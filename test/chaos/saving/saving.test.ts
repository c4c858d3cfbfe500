import { expect, test } from 'vitest';
import { onLinux } from '../../support/abilities.js';
import { runSaving } from './run-saving.js';

test.runIf(onLinux())(
  'however scripts save and are cut off, checkpoints are whole and advance, and artifacts are exact',
  { timeout: 400_000 },
  async () => {
    const { complaints, checkpoints, faults } = await runSaving({ seed: 1, faults: 9, scriptsAtOnce: 4 });
    expect(complaints).toEqual([]);
    expect(checkpoints.whole).toBeGreaterThanOrEqual(4);
    expect(Object.keys(faults)).toEqual(expect.arrayContaining(['drained', 'lost']));
  },
);
