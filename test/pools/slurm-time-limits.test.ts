import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { canRunSlurm } from '../support/slurm.js';
import { startSlurmPool } from '../support/slurm-pool.js';
import { tempFolder } from '../support/temp-folder.js';

// Slurm's shortest limit is a minute, so CI waits for only one of them.
const LIMITS = process.env.CI ? 1 : 3;

test.runIf(await canRunSlurm())(
  `a job outlives a cancelled allocation and ${LIMITS} whose time runs out, and its count is exact`,
  { timeout: 600_000 },
  async () => {
    const minutes = join(tempFolder({ minutes: '30' }), 'minutes');
    const { slurm, submitCount } = await startSlurmPool({
      tracking: 'pgid',
      flags: `--time=$(cat ${minutes})`,
    });
    const count = await submitCount();

    const first = await count.untilAttempt(1);
    writeFileSync(minutes, '1');
    await slurm.run('scancel', `--name=${first}`);
    for (let limit = 1; limit <= LIMITS; limit++) await count.untilAttempt(1 + limit);
    writeFileSync(minutes, '30');
    await count.untilAttempt(LIMITS + 2);

    const { attempts } = await count.expectExactEnd();
    expect(attempts.map(({ outcome }) => outcome)).toEqual([
      ...Array(LIMITS + 1).fill('drained'),
      'completed',
    ]);
    expect(new Set(attempts.map(({ worker_id }) => worker_id)).size).toBe(LIMITS + 2);
    for (const { worker_id, reason } of attempts.slice(1, -1)) {
      expect(reason).toContain('deadline');
      expect(slurm.logOf(worker_id)).not.toContain('DUE TO TIME LIMIT');
    }
  },
);
