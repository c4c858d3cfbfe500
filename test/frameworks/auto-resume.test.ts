import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.js';
import { hasPrivateNetwork } from './private-network.js';
import {
  differenceFrom,
  everyTenthStep,
  expectExactSeries,
  longRunTest,
  PATIENCE_MS,
  project,
  python,
  runThroughFaults,
  STEPS,
  submit,
  undisturbedWeights,
} from './trainings.js';
import { FAULTS, stepsIn } from './weights.js';

let cluster: Cluster;
beforeAll(async () => {
  // The sandbox is used where it works, as it is by default.
  cluster = await startCluster({ store: 's3', env: { BATON_PYTHON: python, BATON_SANDBOX: undefined } });
});
afterAll(() => cluster?.stop());

async function expectExactResume(command: string[], files?: Record<string, string>) {
  const [weights, run] = await Promise.all([
    undisturbedWeights(command, project(files)),
    runThroughFaults(cluster, command, project(files)),
  ]);
  expect(run.repeated, run.log).toEqual(Array(FAULTS).fill(0));
  expect(differenceFrom(weights, run.artifact)).toBe(0);
  return run;
}

test('a Trainer that never saves, behind a shell that sets PYTHONPATH, beside a sitecustomize', async () => {
  const files = { 'src/sitecustomize.py': 'print("the user\'s sitecustomize ran")' };
  const { id, log } = await expectExactResume(
    ['sh', '-c', 'PYTHONPATH=src python trainer.py; exit $?'],
    files,
  );
  expect(log).toContain("the user's sitecustomize ran");
  const rates = await expectExactSeries(cluster, id, 'learning_rate', everyTenthStep(10));
  for (const [step, rate] of rates) expect(rate / 5e-5).toBeCloseTo(1 - (step - 1) / STEPS, 10);
});

longRunTest('a Trainer for each fold, which saves and resumes by itself in dated folders', async () => {
  const { artifact } = await expectExactResume(['python', 'folds.py']);
  expect(
    Object.keys(artifact).filter((path) => path.endsWith('/trainer_state.json')).length,
  ).toBeGreaterThanOrEqual(10);
});

longRunTest('TRL', async () => {
  await expectExactResume(['python', 'sft.py']);
});

longRunTest('Lightning', async () => {
  await expectExactResume(['python', 'fit_lightning.py', 'lightning', '1']);
});

describe.runIf(hasPrivateNetwork())('in two processes', () => {
  longRunTest('a Trainer under torchrun', async () => {
    await expectExactResume(['torchrun', '--standalone', '--nproc-per-node', '2', 'trainer.py']);
  });

  longRunTest('pytorch_lightning, which starts the second itself', async () => {
    await expectExactResume(['python', 'fit_lightning.py', 'pytorch_lightning', '2']);
  });
});

test('Keras repeats at most the epoch that it was in', async () => {
  const { id, repeated, artifact } = await runThroughFaults(cluster, ['python', 'fit_keras.py'], project());
  for (const steps of repeated) expect([0, 1, 2, 3, 4]).toContain(steps);
  expect(artifact).toHaveProperty(['model.keras']);
  const epochs = Array.from({ length: STEPS / 5 }, (_, index) => index + 1);
  await expectExactSeries(cluster, id, 'loss', epochs);
});

test('a start-over is mended by the flags in its warning, from the checkpoint that it ignored', async () => {
  const folder = project();
  const command = ['python', 'fit_lightning.py', 'lightning', '1'];
  const first = await submit(cluster, command, folder, ['--output-dir', '.']);
  await cluster.untilJob(first, ({ checkpoint }) => checkpoint?.saved_at, PATIENCE_MS);
  await cluster.worker('w1').restart();
  const { warnings } = await cluster.untilJob(first, (job) => job.attempts[1]?.resume, PATIENCE_MS);
  await cluster.fetch(`/jobs/${first}`, { method: 'DELETE' });
  const [, ...flags] = /with (--auto-resume)\..*(--resume-from) (\S+)$/.exec(warnings[0] ?? '') ?? [];
  expect(flags, warnings.join()).toHaveLength(3);

  const second = await submit(cluster, command, folder, [...flags, '-e', 'FAULTS=0']);
  expect(await cluster.untilJob(second, 'COMPLETED', PATIENCE_MS)).toMatchObject({
    attempts: [{ resume: 'loaded' }],
  });
  expect(stepsIn(await cluster.logs(second))[0]).toBeGreaterThan(1);
});

test('a script that empties its output folder is told that it deleted the saves, which are kept', async () => {
  const command = ['sh', '-c', 'rm -rf "$OUTPUT_DIR"/*; exec python fit_lightning.py lightning 1'];
  const id = await submit(cluster, command, project(), ['--auto-resume', '--output-dir', 'out']);
  await cluster.untilJob(id, ({ checkpoint }) => checkpoint?.saved_at, PATIENCE_MS);
  await cluster.worker('w1').restart();
  const { attempts, warnings } = await cluster.untilJob(id, (job) => job.attempts[1]?.resume, PATIENCE_MS);
  await cluster.fetch(`/jobs/${id}`, { method: 'DELETE' });
  expect(attempts[1]?.resume).toBe('started_over');
  expect(warnings).toEqual([expect.stringContaining('the script deleted the saves of auto_resume')]);
  const ignored = await cluster.artifact(id, attempts[1]?.resumed_from ?? 'none');
  expect(Object.keys(ignored)).toContainEqual(expect.stringMatching(/^_baton\//));
});

test('a save that fails is one warning, and training goes on', async () => {
  // No file may pass 32 KiB, which the weights fit into and the optimiser's state does not.
  const command = ['bash', '-c', 'ulimit -f 32; exec python trainer.py'];
  const id = await submit(cluster, command, project(), ['--auto-resume', '-e', 'FAULTS=0']);
  const { warnings } = await cluster.untilJob(id, 'COMPLETED', PATIENCE_MS);
  expect(warnings).toEqual([expect.stringContaining('auto_resume stands aside, because it could not save')]);
  expect(await cluster.artifact(id)).toHaveProperty(['model.pt']);
});

test('without a sandbox, the path of the best checkpoint follows the job', async () => {
  const start = (id: string) =>
    cluster.startWorker({ id, args: ['--label', 'sandbox=none'], env: { BATON_SANDBOX: 'none' } });
  const first = await start('bare-1');
  const id = await submit(cluster, ['python', 'best_lightning.py'], project(), [
    '--auto-resume',
    '--label',
    'sandbox=none',
    '-e',
    'FAULTS=1',
  ]);
  await cluster.untilLog(id, /^step 5 /m);
  await first.terminate();
  await start('bare-2');
  await cluster.untilJob(id, 'COMPLETED', PATIENCE_MS);
  expect(await cluster.logs(id)).toMatch(/Loaded model weights from .*version_0.checkpoints.epoch=0/);
});
