import { readdirSync } from 'node:fs';
import { delimiter } from 'node:path';
import { describe, expect, test } from 'vitest';
import { fakeGpus } from '../support/fake-gpus.js';
import { countingJob } from '../support/scripts.js';
import { canRunSlurm } from '../support/slurm.js';
import { startSlurmPool } from '../support/slurm-pool.js';
import { until } from '../support/until.js';

describe.runIf(await canRunSlurm())('the Slurm pool', () => {
  test('a job outlives a signal to the batch script alone and a pre-emption, and then the pool empties', async () => {
    const { slurm, head, submitCount } = await startSlurmPool({
      tracking: 'pgid',
      fields: { idle_seconds: 2 },
    });
    const count = await submitCount();

    // This is whom Slurm signals where it tracks processes by control group, and it may do so twice.
    const first = await count.untilAttempt(1);
    const signal = ['--batch', '--signal=TERM', await slurm.show(first, '%i')];
    await slurm.run('scancel', ...signal);
    await slurm.run('scancel', ...signal).catch(() => {}); // It may have ended already.

    const second = await count.untilAttempt(2);
    await slurm.run('sbatch', '--partition=urgent', '--exclusive', '--output=/dev/null', '--wrap=true');

    const { attempts } = await count.untilAttempt(3).then(count.expectExactEnd);
    expect(attempts.map(({ outcome }) => outcome)).toEqual(['drained', 'drained', 'completed']);
    expect(slurm.logOf(second)).toContain('DUE TO PREEMPTION');

    await head.untilNoMachines();
    await until(async () => (await slurm.run('squeue', '--noheader')) === '', 'an empty queue');
    expect(readdirSync(slurm.scratch)).toEqual([]);
  });

  test('where scancel signals every process, a script that dies of it has not failed', async () => {
    const gpus = fakeGpus([{}, {}]);
    const { slurm, head, gate, untilPrinted } = await startSlurmPool({
      tracking: 'linuxproc',
      env: { WORKER_FLAGS: '--sandbox none' },
      alsoOnPath: gpus.env.PATH.split(delimiter)[0],
    });
    await slurm.run('sbatch', '--gres=gpu:1', '--output=/dev/null', '--wrap=sleep 600');
    const counting = countingJob({ steps: 6, holdAt: 3, gate });
    const showVariables = `import os; print("sees", [f"{k}={v}" for k, v in os.environ.items() if "SLURM" in k or "CUDA_VIS" in k])`;
    const id = await head.submit({
      ...counting,
      training_script: showVariables + counting.training_script,
      gpus: 1,
    });

    const first = await untilPrinted(id, 1, 'starting at');
    await head.untilSaved(id, 3);
    await slurm.run('scancel', `--name=${first}`);
    await untilPrinted(id, 2, 'starting at');
    gate.open();

    const { attempts, result } = await head.untilJob(id, 'COMPLETED');
    expect(attempts.map(({ outcome }) => outcome)).toEqual(['drained', 'completed']);
    expect(result).toEqual({ count: 6, total: 21 });
    // Somebody else has GPU 0. And Lightning, for one, would take SLURM_ variables for its own.
    expect(await head.logs(id)).toMatch(/^sees \['CUDA_VISIBLE_DEVICES=1'\]\nstarting at 3$/m);
  });
});
