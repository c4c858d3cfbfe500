import { expect, test } from 'vitest';
import { onLinux } from '../../support/abilities.js';
import { runSaving } from './run-saving.js';

test.runIf(onLinux())(
  'however scripts save and are cut off, checkpoints are whole and advance, and artifacts are exact',
  { timeout: 400_000 },
  async () => {
    const { complaints, checkpoints, faults } = await runSaving(1, 24);
    expect(complaints).toEqual([]);
    expect(checkpoints.whole).toBeGreaterThan(16);
    expect(Object.keys(faults)).toEqual(expect.arrayContaining(['drained', 'lost']));
  },
);
