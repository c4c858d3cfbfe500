// Runs the trainings in scripts/: undisturbed, and through faults.
import { cpSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Job } from '../../shared/contracts/job.js';
import { JobMetrics } from '../../shared/contracts/metrics.js';
import { hasEnded } from '../../shared/contracts/states.js';
import type { Cluster } from '../support/cluster.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';
import { until } from '../support/until.js';
import { frameworksPython, QUIET_CPU } from './python.js';
import { FAULTS, SEED, stepsIn, weightDifference } from './weights.js';

export const PATIENCE_MS = 600_000;
export const STEPS = 140 + 60 * FAULTS;
export const python = await frameworksPython();
/** Variants of other tests, for which the single fault of CI has no time. */
export const longRunTest = test.runIf(FAULTS > 1);

const variables = { ...QUIET_CPU, STEPS: String(STEPS), FAULTS: String(2 * FAULTS), COLLECT_SELDOM: '1' };
/** Of two nodes, each is in turn the one that is killed, and the one that is drained. */
const RANKS_HIT = [1, 0, 0, 1];

export function project(files: Record<string, string> = {}): string {
  const folder = tempFolder(files);
  cpSync(new URL('scripts', import.meta.url), folder, { recursive: true });
  return folder;
}

/** Without Baton, so this also shows that saving for it changes nothing. */
export async function undisturbedWeights(command: string[], cwd = project()): Promise<Buffer> {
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

export function differenceFrom(weights: Buffer, artifact: Record<string, Buffer>): number {
  return weightDifference(python, weights, artifact['model.pt'] as Buffer);
}

/** On several nodes, it is for Baton to choose the interface. */
export function variableFlags(options: string[]): string[] {
  return Object.entries(variables)
    .filter(([name, value]) => value && !(name === 'GLOO_SOCKET_IFNAME' && options.includes('--nodes')))
    .flatMap(([name, value]) => ['-e', `${name}=${value}`]);
}

export async function submit(
  cluster: Cluster,
  command: string[],
  folder: string,
  options = ['--auto-resume'],
): Promise<string> {
  const flags = ['--max-worker-losses', String(FAULTS), ...variableFlags(options), ...options];
  const { stdout, stderr, code } = await cluster.cli(['submit', folder, ...flags, '--', ...command]);
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

/** As node 0 printed them. */
export async function stepsByAttempt(cluster: Cluster, id: string): Promise<number[][]> {
  return (await cluster.logs(id))
    .replaceAll('[node 0] ', '')
    .split(/^\[baton] Attempt \d+ on .*$/m)
    .slice(1)
    .map(stepsIn);
}

/** Waits until the job has a save, and this attempt, counted from 0, is judged and has made that many steps. */
export async function untilTrained(
  cluster: Cluster,
  id: string,
  attempt: number,
  steps: number,
): Promise<Job> {
  const job = await until(
    async () => {
      const [byAttempt, job] = [await stepsByAttempt(cluster, id), await cluster.job(id)];
      const isJudged = attempt === 0 || job.attempts[attempt]?.resume;
      const hasTrained = job.checkpoint?.saved_at && (byAttempt[attempt]?.length ?? 0) >= steps;
      return (hasEnded(job.state) || (isJudged && hasTrained)) && job;
    },
    `${steps} steps of attempt ${attempt + 1}`,
    PATIENCE_MS,
  );
  expect(job.state, await cluster.logs(id)).toBe('RUNNING');
  return job;
}

export function workersOf({ attempts }: Job): string[][] {
  return attempts.map(({ members }) => members.map(({ worker_id }) => worker_id));
}

export async function untilCompleted(cluster: Cluster, id: string) {
  const job = await cluster.untilJob(id, undefined, PATIENCE_MS);
  const log = await cluster.logs(id);
  expect(job.state, log).toBe('COMPLETED');
  return { job, log, artifact: await cluster.artifact(id) };
}

/** Kills one worker and drains the next, over and over, each after a seeded number of steps. */
export async function runThroughFaults(
  cluster: Cluster,
  command: string[],
  folder: string,
  options?: string[],
) {
  const id = await submit(cluster, command, folder, options);
  const waits = fc.sample(fc.noBias(fc.integer({ min: 3, max: 16 })), { seed: SEED, numRuns: 2 * FAULTS });
  for (const [index, steps] of waits.entries()) {
    const job = await untilTrained(cluster, id, index, steps);
    const worker = cluster.worker(workersOf(job)[index]?.[RANKS_HIT[index % 4] ?? 0] ?? job.worker_id);
    if (index % 2 === 1) await worker.terminate();
    await worker.restart();
  }
  const { job, log, artifact } = await untilCompleted(cluster, id);
  const steps = await stepsByAttempt(cluster, id);
  expect(
    job.attempts.map(({ outcome }) => outcome),
    log,
  ).toEqual([...waits.map((_, index) => (index % 2 ? 'drained' : 'lost')), 'completed']);
  expect(
    job.attempts.map(({ resume }) => resume),
    log,
  ).toEqual([null, ...waits.map(() => 'loaded')]);
  expect(log).not.toContain('Warning: auto_resume');
  // Without a sandbox, a job is told that its folder has another path.
  const moved = cluster.env.BATON_SANDBOX === 'none' ? [expect.stringMatching(/^The output folder was/)] : [];
  expect(job.warnings, log).toEqual(moved);
  expect(steps.at(-1)?.at(-1)).toBe(STEPS);
  expect(Object.keys(artifact).filter((path) => path.startsWith('_baton'))).toEqual([]);
  // For each drain, how many steps the next attempt trained again.
  const repeated = steps.flatMap((each, index) =>
    index % 2 ? (each.at(-1) ?? 0) + 1 - (steps[index + 1]?.[0] ?? 0) : [],
  );
  return { id, repeated, artifact, log };
}

/** Expects the framework's own values, once at each of these steps or epochs, whichever attempt made them. */
export async function expectExactSeries(cluster: Cluster, id: string, name: string, positions: number[]) {
  const { metrics, details } = JobMetrics.parse(await (await cluster.fetch(`/jobs/${id}/metrics`)).json());
  expect(details[name]?.exact).toBe(true);
  expect(metrics[name]?.map(([x]) => x)).toEqual(positions);
  return metrics[name] ?? [];
}

export function everyTenthStep(from: number): number[] {
  return Array.from({ length: STEPS / 10 }, (_, index) => from + 10 * index);
}
