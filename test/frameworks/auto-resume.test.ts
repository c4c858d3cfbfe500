import { cpSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';
import { until } from '../support/until.js';
import { hasPrivateNetwork } from './private-network.js';
import { frameworksPython, QUIET_CPU } from './python.js';
import { FAULTS, SEED, stepsIn, weightDifference } from './weights.js';

const PATIENCE_MS = 600_000;
const STEPS = 140 + 60 * FAULTS;
const python = await frameworksPython();
const variables = { ...QUIET_CPU, STEPS: String(STEPS), FAULTS: String(2 * FAULTS) };
/** Variants of other tests, for which the single fault of CI has no time. */
const longRunTest = test.runIf(FAULTS > 1);

let cluster: Cluster;
beforeAll(async () => {
  // The sandbox is used where it works, as it is by default.
  cluster = await startCluster({ store: 's3', env: { BATON_PYTHON: python, BATON_SANDBOX: undefined } });
});
afterAll(() => cluster?.stop());

function project(files: Record<string, string> = {}): string {
  const folder = tempFolder(files);
  cpSync(new URL('scripts', import.meta.url), folder, { recursive: true });
  return folder;
}

/** Without Baton, so this also shows that saving for it changes nothing. */
async function undisturbedWeights(command: string[], cwd: string): Promise<Buffer> {
  const env = {
    ...process.env,
    ...variables,
    PATH: dirname(python) + delimiter + process.env.PATH,
    TMPDIR: tempFolder(),
  };
  const run = new TestProcess('undisturbed', command, { cwd, env });
  expect((await run.exited).code, run.output).toBe(0);
  return readFileSync(join(cwd, 'model.pt'));
}

async function submit(command: string[], folder: string, options = ['--auto-resume']): Promise<string> {
  const flags = Object.entries(variables).flatMap(([name, value]) =>
    value ? ['-e', `${name}=${value}`] : [],
  );
  const { stdout, stderr, code } = await cluster.cli([
    ...['submit', folder, '--max-worker-losses', String(FAULTS), ...flags, ...options, '--', ...command],
  ]);
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

async function stepsByAttempt(id: string): Promise<number[][]> {
  return (await cluster.logs(id))
    .split(/^\[baton] Attempt \d+ on .*$/m)
    .slice(1)
    .map(stepsIn);
}

/** Kills one worker and drains the next, over and over, each after a seeded number of steps. */
async function runThroughFaults(command: string[], folder: string) {
  const id = await submit(command, folder);
  const waits = fc.sample(fc.noBias(fc.integer({ min: 3, max: 16 })), { seed: SEED, numRuns: 2 * FAULTS });
  for (const [index, steps] of waits.entries()) {
    const job = await until(
      async () => {
        const [job, byAttempt] = await Promise.all([cluster.job(id), stepsByAttempt(id)]);
        return (job.error || (job.checkpoint?.saved_at && (byAttempt[index]?.length ?? 0) >= steps)) && job;
      },
      `${steps} steps of attempt ${index + 1}`,
      PATIENCE_MS,
    );
    expect(job.state, await cluster.logs(id)).toBe('RUNNING');
    const worker = cluster.worker(job.worker_id);
    if (index % 2 === 1) await worker.terminate();
    await worker.restart();
  }
  const job = await cluster.untilJob(id, 'COMPLETED', PATIENCE_MS);
  const [steps, artifact, log] = await Promise.all([
    stepsByAttempt(id),
    cluster.artifact(id),
    cluster.logs(id),
  ]);
  expect(job.attempts.map(({ outcome }) => outcome)).toEqual([
    ...waits.map((_, index) => (index % 2 ? 'drained' : 'lost')),
    'completed',
  ]);
  expect(
    job.attempts.map(({ resume }) => resume),
    log,
  ).toEqual([null, ...waits.map(() => 'loaded')]);
  expect(log).not.toContain('Warning: auto_resume');
  expect(job.warnings).toEqual([]);
  expect(steps.at(-1)?.at(-1)).toBe(STEPS);
  expect(Object.keys(artifact).filter((path) => path.startsWith('_baton'))).toEqual([]);
  // For each drain, how many steps the next attempt trained again.
  const repeated = steps.flatMap((each, index) =>
    index % 2 ? (each.at(-1) ?? 0) + 1 - (steps[index + 1]?.[0] ?? 0) : [],
  );
  return { repeated, artifact, log };
}

async function expectExactResume(command: string[], files?: Record<string, string>) {
  const [weights, run] = await Promise.all([
    undisturbedWeights(command, project(files)),
    runThroughFaults(command, project(files)),
  ]);
  expect(run.repeated, run.log).toEqual(Array(FAULTS).fill(0));
  expect(weightDifference(python, weights, run.artifact['model.pt'] as Buffer)).toBe(0);
  return run;
}

test('a Trainer that never saves, behind a shell that sets PYTHONPATH, beside a sitecustomize', async () => {
  const files = { 'src/sitecustomize.py': 'print("the user\'s sitecustomize ran")' };
  const { log } = await expectExactResume(['sh', '-c', 'PYTHONPATH=src python trainer.py; exit $?'], files);
  expect(log).toContain("the user's sitecustomize ran");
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

test('Lightning', async () => {
  await expectExactResume(['python', 'fit_lightning.py', 'lightning', '1']);
});

describe.runIf(hasPrivateNetwork())('in two processes', () => {
  test('a Trainer under torchrun', async () => {
    await expectExactResume(['torchrun', '--standalone', '--nproc-per-node', '2', 'trainer.py']);
  });

  longRunTest('pytorch_lightning, which starts the second itself', async () => {
    await expectExactResume(['python', 'fit_lightning.py', 'pytorch_lightning', '2']);
  });
});

test('Keras repeats at most the epoch that it was in', async () => {
  const { repeated, artifact } = await runThroughFaults(['python', 'fit_keras.py'], project());
  for (const steps of repeated) expect([0, 1, 2, 3, 4]).toContain(steps);
  expect(artifact).toHaveProperty(['model.keras']);
});

test('a start-over is mended by the flags in its warning, from the checkpoint that it ignored', async () => {
  const folder = project();
  const command = ['python', 'fit_lightning.py', 'lightning', '1'];
  const first = await submit(command, folder, ['--output-dir', '.']);
  await cluster.untilJob(first, ({ checkpoint }) => checkpoint?.saved_at, PATIENCE_MS);
  await cluster.worker('w1').restart();
  const { warnings } = await cluster.untilJob(first, (job) => job.attempts[1]?.resume, PATIENCE_MS);
  await cluster.fetch(`/jobs/${first}`, { method: 'DELETE' });
  const [, ...flags] = /with (--auto-resume)\..*(--resume-from) (\S+)$/.exec(warnings[0] ?? '') ?? [];
  expect(flags, warnings.join()).toHaveLength(3);

  const second = await submit(command, folder, [...flags, '-e', 'FAULTS=0']);
  expect(await cluster.untilJob(second, 'COMPLETED', PATIENCE_MS)).toMatchObject({
    attempts: [{ resume: 'loaded' }],
  });
  expect(stepsIn(await cluster.logs(second))[0]).toBeGreaterThan(1);
});

test('a script that empties its output folder is told that it deleted the saves, which are kept', async () => {
  const command = ['sh', '-c', 'rm -rf "$OUTPUT_DIR"/*; exec python fit_lightning.py lightning 1'];
  const id = await submit(command, project(), ['--auto-resume', '--output-dir', 'out']);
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
  const id = await submit(command, project(), ['--auto-resume', '-e', 'FAULTS=0']);
  const { warnings } = await cluster.untilJob(id, 'COMPLETED', PATIENCE_MS);
  expect(warnings).toEqual([expect.stringContaining('auto_resume stands aside, because it could not save')]);
  expect(await cluster.artifact(id)).toHaveProperty(['model.pt']);
});

test('without a sandbox, the path of the best checkpoint follows the job', async () => {
  const start = (id: string) =>
    cluster.startWorker({ id, args: ['--label', 'sandbox=none'], env: { BATON_SANDBOX: 'none' } });
  const first = await start('bare-1');
  const id = await submit(['python', 'best_lightning.py'], project(), [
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
