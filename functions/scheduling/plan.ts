import type { Slot } from '../../shared/contracts/attempt-report.js';
import type { Line } from '../state/fleet/read-lines.js';
import { type Candidate, fits, fitsWhenEmpty, freeGpus, slotFor } from './fit.js';

type Waiting = Line['jobs'][number];

export interface Placement<Worker> {
  job: Waiting;
  line: string;
  worker: Worker;
  slot: Slot;
}

export interface Plan<Worker> {
  placements: Placement<Worker>[];
  /** Workers that take nothing behind this job, so that they empty for it. */
  holds: { worker_id: string; job_id: string }[];
  /** A line has jobs that were not read, and they may come before the rest. */
  cutShort: boolean;
}

/** Higher priority first, then the older. */
function byRank(a: Waiting, b: Waiting): number {
  return b.priority - a.priority || a.order - b.order || (a.job_id < b.job_id ? -1 : 1);
}

function leastBy<T extends Candidate>(workers: T[], measures: ((worker: T) => number)[]): T | undefined {
  let tied = workers;
  for (const measure of measures) {
    if (tied.length < 2) break;
    const sizes = tied.map(measure);
    const least = sizes.reduce((a, b) => Math.min(a, b));
    tied = tied.filter((_, index) => sizes[index] === least);
  }
  return tied[0];
}

// Small jobs go to small workers, which leaves GPUs, and whole nodes, to the jobs that need them.
const SMALLEST_FIRST: ((worker: Candidate) => number)[] = [
  (worker) => freeGpus(worker, 0).length,
  ({ profile }) => profile.gpus.length,
  ({ profile }) => Math.max(0, ...profile.gpus.map((gpu) => gpu.memory_gb ?? 0)),
  ({ profile }) => Number(profile.require_approval),
  ({ profile }) => profile.ram_gb,
  ({ taken }) => taken.length,
];

/** The worker that is nearest to having room. Holding it only brings it nearer, so the choice is stable. */
function workerToHold<T extends Candidate>({ needs }: Line, workers: T[]): T | undefined {
  return leastBy(
    workers.filter((worker) => fitsWhenEmpty(needs, worker)),
    [
      (worker) => Math.max(0, needs.gpus - freeGpus(worker, needs.vram_gb).length),
      ({ taken }) => taken.length,
    ],
  );
}

/**
 * Places jobs in order of rank, each on the smallest worker that fits. A job that does not fit is passed over,
 * but once it has waited `holdAfterMs`, one worker that could run it takes no job behind it.
 */
export function planDispatch<T extends Candidate>(
  lines: Line[],
  available: T[],
  holdAfterMs: number,
): Plan<T> {
  const plan: Plan<T> = { placements: [], holds: [], cutShort: false };
  let open = available.map((worker) => ({ ...worker, taken: [...worker.taken] }));
  const passedOver = new Set<Line>();
  const queue = lines
    .flatMap((line) => line.jobs.map((job) => ({ job, line })))
    .sort((a, b) => byRank(a.job, b.job));

  for (const { job, line } of queue) {
    if (passedOver.has(line)) continue;
    const willing = open.filter((worker) => !line.rejected_by.includes(worker.worker_id));
    const worker = leastBy(
      willing.filter((candidate) => fits(line.needs, candidate)),
      SMALLEST_FIRST,
    );
    if (!worker) {
      passedOver.add(line);
      const held = job.waited_ms >= holdAfterMs ? workerToHold(line, willing) : undefined;
      if (held) plan.holds.push({ worker_id: held.worker_id, job_id: job.job_id });
      open = open.filter((candidate) => candidate !== held);
      continue;
    }
    const slot = slotFor(job.job_id, line.needs, worker);
    worker.taken.push(slot);
    plan.placements.push({ job, line: line.name, worker, slot });
    open = open.filter((candidate) => candidate.taken.length < candidate.profile.slots);
    if (open.length === 0) break;
    if (job === line.jobs.at(-1) && line.length > line.jobs.length) return { ...plan, cutShort: true };
  }
  return plan;
}
