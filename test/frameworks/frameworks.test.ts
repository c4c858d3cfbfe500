import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { hasEnded } from '../../shared/contracts/states.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { until } from '../support/until.js';
import { frameworksPython, QUIET_CPU } from './python.js';
import { FAULTS as KILLS, SEED, stepsIn, weightDifference } from './weights.js';

let python: string;
let cluster: Cluster;
beforeAll(async () => {
  python = await frameworksPython();
  // The sandbox is used where it works, as it is by default.
  cluster = await startCluster({
    store: 's3',
    workers: 2,
    env: { BATON_PYTHON: python, BATON_SANDBOX: undefined },
  });
});
afterAll(() => cluster?.stop());

// Each takes minutes, as the examples train at full speed.
it.skipIf(KILLS < 20).each([
  ['pytorch', 24_000],
  ['huggingface', 3000],
  ['lightning', 15_000],
])('%s survives the death of its worker at any moment', async (example, steps) => {
  const request = {
    training_script: readFileSync(new URL(`../../examples/${example}/train.py`, import.meta.url), 'utf8'),
    env: { STEPS: steps, ...QUIET_CPU },
    max_worker_losses: KILLS,
  };
  const undisturbed = await cluster.submit(request);
  await cluster.untilJob(undisturbed, 'COMPLETED', 1_800_000);

  const moment = fc.record({ step: fc.integer({ min: 1, max: 0.9 * steps }), delayMs: fc.nat(300) });
  const moments = fc
    .sample(fc.noBias(moment), { seed: SEED, numRuns: KILLS })
    .sort((a, b) => a.step - b.step);
  const id = await cluster.submit(request);
  for (const [index, { step, delayMs }] of moments.entries()) {
    await cluster.untilJob(id, (job) => job.attempts.length > index, 120_000);
    const stepsSeen = stepsIn(await cluster.logs(id)).length;
    // A step of this attempt's own shows that what it restored has loaded.
    const job = await until(
      async () => {
        await sleep(100);
        const [job, log] = await Promise.all([cluster.job(id), cluster.logs(id)]);
        return (hasEnded(job.state) || (stepsIn(log).slice(stepsSeen).at(-1) ?? 0) >= step) && job;
      },
      `step ${step}`,
      600_000,
    );
    expect(job, job.error ?? '').toMatchObject({ state: 'RUNNING' });
    await sleep(delayMs);
    await cluster.worker(job.worker_id).restart();
  }

  const { attempts, warnings } = await cluster.untilJob(id, 'COMPLETED', 1_800_000);
  const log = await cluster.logs(id);
  const weightsOf = async (job: string) => (await cluster.artifact(job))['model.pt'] as Buffer;
  const difference = weightDifference(python, await weightsOf(undisturbed), await weightsOf(id));
  const resumes = attempts.flatMap((attempt) => attempt.resumed_from ?? []);
  const counts = {
    kills: attempts.filter(({ outcome }) => outcome === 'lost').length,
    resumes: resumes.length,
    distinctCheckpoints: new Set(resumes).size,
    runsFromTheStart: stepsIn(log).filter((step, _, all) => step === all[0]).length,
    lastStep: stepsIn(log).at(-1),
    difference,
  };
  console.log(example, JSON.stringify({ ...counts, warnings }));
  expect(counts).toMatchObject({ kills: KILLS, lastStep: steps, difference: 0 });
  expect(attempts.map(({ resume }) => resume)).not.toContain('started_over');
  // A framework that ignored its checkpoint would also end with the right weights.
  expect(counts.runsFromTheStart).toBe(attempts.length - counts.resumes);
  expect(counts.distinctCheckpoints).toBeGreaterThan(3);
});
