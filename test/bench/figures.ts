import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { QUICK_SETTINGS } from '../support/baton.js';
import { type Cluster, type ClusterOptions, startCluster } from '../support/cluster.js';
import { TestProcess } from '../support/test-process.js';

/** Past any version manager's shim, which would slow the baseline down. */
export const PYTHON = execFileSync(
  process.env.BATON_PYTHON ?? 'python3',
  ['-c', 'import sys; print(sys.executable)'],
  {
    encoding: 'utf8',
  },
).trim();

/** Milliseconds on the clock that scripts and Redis read too. */
export const wallClock = () => performance.timeOrigin + performance.now();

export function median(samples: number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const rounded = (value: number) => Number(value.toPrecision(3));

/** The median, and the least and most. */
export function spread(samples: number[], unit: string): string {
  return `${rounded(median(samples))} ${unit} (${rounded(Math.min(...samples))} to ${rounded(Math.max(...samples))}, n=${samples.length})`;
}

export function report(measure: string, figure: string, target?: string, met?: boolean): void {
  console.log(`${measure}: ${figure}${target ? ` | target ${target}: ${met ? 'met' : 'MISSED'}` : ''}`);
}

export function reportGrowth(what: string, usual: Record<string, number>, large: Record<string, number>) {
  for (const name of Object.keys(usual)) {
    const growth = large[name] / usual[name];
    const [target, most] = name.includes('MiB') ? ['flat', 1.5] : ['linear', 15];
    report(
      `${what}, ${name}`,
      `${rounded(usual[name])} then ${rounded(large[name])}; ${rounded(growth)}x`,
      target,
      growth <= most,
    );
  }
}

export async function repeat<T>(times: number, sample: (round: number) => Promise<T>): Promise<T[]> {
  const samples: T[] = [];
  for (let round = 0; round < times; round++) samples.push(await sample(round));
  return samples;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export async function run(command: string[], env?: NodeJS.ProcessEnv): Promise<string> {
  const child = new TestProcess('step', command, { env: { ...process.env, ...env } });
  if ((await child.exited).code !== 0) throw new Error(child.output);
  return child.stdout;
}

/** `VmRSS` is the memory in use now, and `VmHWM` its peak. */
export function memoryMib(pid: number, field: 'VmRSS' | 'VmHWM'): number {
  return (
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024
  );
}

/** With that of the children it has waited for. */
export function cpuMs(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  return fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks) * 10, 0);
}

/** Runs a measurement on Baton's default settings, Redis with `appendfsync always`, and MinIO. */
export async function onCluster<T>(
  options: ClusterOptions,
  measure: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const defaults = Object.fromEntries(Object.keys(QUICK_SETTINGS).map((name) => [name, undefined]));
  const cluster = await startCluster({
    store: 's3',
    redisArgs: ['--appendfsync', 'always'],
    ...options,
    env: { ...defaults, BATON_PYTHON: PYTHON, ...options.env },
  });
  try {
    return await measure(cluster);
  } finally {
    await cluster.stop();
  }
}

/** Waits without polling, which would take CPU from what is measured. */
export async function completed(cluster: Cluster, id: string) {
  for (;;) {
    const job = await cluster.json('GET', `/jobs/${id}?wait=200`);
    if (job.state === 'COMPLETED') return job;
    if (job.error) throw new Error(job.error);
  }
}

/** The times that a script printed after this word, in milliseconds. */
export function stamps(log: string, word: string): number[] {
  return [...log.matchAll(new RegExp(`^${word} ([\\d.]+)$`, 'gm'))].map(
    ([, seconds]) => Number(seconds) * 1000,
  );
}
