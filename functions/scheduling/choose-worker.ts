import { soldRamGb } from '../../shared/contracts/sold-sizes.js';
import type { Needs } from '../../shared/contracts/submission.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import { type JobFiles, lackOfInputs, lackOfOutput } from './cache-preference.js';
import { type Candidate, fits, fitsWhenEmpty, freeGpus } from './fit.js';

export function leastBy<T>(all: T[], measures: ((each: T) => number)[]): T | undefined {
  let tied = all;
  for (const measure of measures) {
    if (tied.length < 2) break;
    const sizes = tied.map(measure);
    const least = sizes.reduce((a, b) => Math.min(a, b));
    tied = tied.filter((_, index) => sizes[index] === least);
  }
  return tied[0];
}

export function sortedBy<T>(all: T[], measures: ((each: T) => number)[]): T[] {
  return all
    .map((each) => ({ each, sizes: measures.map((measure) => measure(each)) }))
    .sort((a, b) => a.sizes.map((size, index) => size - (b.sizes[index] ?? 0)).find(Boolean) ?? 0)
    .map(({ each }) => each);
}

// The lab's own machines come first, so that a pool's can leave. Then small jobs go to small workers, which leaves
// GPUs, and whole nodes, to the jobs that need them.
const SMALLEST_FIRST: ((worker: Candidate) => number)[] = [
  ({ profile }) => (profile.pool ? 1 : 0),
  (worker) => freeGpus(worker).length,
  ({ profile }) => profile.gpus.length,
  ({ profile }) => Math.max(0, ...profile.gpus.map((gpu) => gpu.memory_gb ?? 0)),
  ({ profile }) => Number(profile.require_approval),
  ({ profile }) => soldRamGb(profile.ram_gb),
];

/** Cached inputs rank after the load, or jobs with the same inputs would crowd one worker while another is idle. */
export function bestFirst(needs: Needs, job?: JobFiles): ((worker: Candidate) => number)[] {
  return [
    ...SMALLEST_FIRST,
    ...(job ? lackOfOutput(job, needs) : []),
    ({ taken }) => taken.length,
    ...(job ? lackOfInputs(job, needs) : []),
  ];
}

/** Those that could run the queue's jobs once their own have ended. */
export function suitableWorkers<T extends Candidate>({ needs, rejected_by }: JobQueue, workers: T[]): T[] {
  return workers.filter((worker) => !rejected_by.includes(worker.worker_id) && fitsWhenEmpty(needs, worker));
}

export function workersWithRoom<T extends Candidate>({ needs, rejected_by }: JobQueue, workers: T[]): T[] {
  return workers.filter((worker) => !rejected_by.includes(worker.worker_id) && fits(needs, worker));
}

export function workerToStartOn<T extends Candidate>(
  queue: JobQueue,
  workers: T[],
  job?: JobFiles,
): T | undefined {
  return leastBy(workersWithRoom(queue, workers), bestFirst(queue.needs, job));
}

/** The worker that is nearest to having room. Reserving it only brings it nearer, so the choice is stable. */
export function workerToReserve<T extends Candidate>(queue: JobQueue, workers: T[]): T | undefined {
  const { needs } = queue;
  return leastBy(suitableWorkers(queue, workers), [
    (worker) => Math.max(0, needs.gpus - freeGpus(worker, needs).length),
    ({ taken }) => taken.length,
  ]);
}
