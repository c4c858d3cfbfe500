import { UNAVAILABLE, type WorkerMode } from '../../shared/contracts/states.js';
import type { Needs } from '../../shared/contracts/submission.js';
import { plural } from '../../shared/runtime/units.js';
import { type Candidate, fits, fitsWhenEmpty, freeGpus, freeRamGb, suits } from './fit.js';

export type Worker = Candidate & { mode: WorkerMode; reserved_for?: string };

export interface ReadyJob {
  job_id: string;
  needs: Needs;
  rejected_by: string[];
  /** Those of `rejected_by` whose review expired. */
  unreviewed_by?: string[];
}

/** Why a worker with the right hardware is not starting the job. Undefined if nothing is in the way. */
export function obstacle(job: ReadyJob, worker: Worker): string | undefined {
  const { needs } = job;
  if (job.unreviewed_by?.includes(worker.worker_id))
    return 'did not review it in time ("baton retry" asks again)';
  if (job.rejected_by.includes(worker.worker_id)) return 'rejected it';
  if (worker.profile.problem?.startsWith(UNAVAILABLE)) return `is ${worker.profile.problem}`;
  if (worker.profile.problem) return `is set aside (${worker.profile.problem})`;
  if (worker.mode !== 'active') return `is ${worker.mode}`;
  if (!fitsWhenEmpty(needs, worker)) {
    const skipped = worker.profile.gpus.filter((gpu) => gpu.skipped && suits(gpu, needs));
    return `skips ${skipped.map((gpu) => `GPU ${gpu.index} (${gpu.skipped})`).join(' and ')}`;
  }
  if (worker.reserved_for && worker.reserved_for !== job.job_id)
    return `is being held for the larger job ${worker.reserved_for}`;
  if (fits(needs, worker)) return undefined;
  if (worker.taken.length >= worker.profile.slots) return 'is busy';
  const free = freeGpus(worker, needs).length;
  const lack =
    free < needs.gpus
      ? `${free} of the ${plural(needs.gpus, 'GPU')} it needs free`
      : `too little free ${freeRamGb(worker) < needs.ram_gb ? 'RAM' : 'disk'}`;
  return `is busy, with ${lack}${worker.reserved_for ? ', and is being held for this job' : ''}`;
}

const WORKERS_NAMED = 3;

/** The first few of these, each a worker and what is in its way. */
export function listObstacles(obstacles: string[]): string {
  const unnamed = obstacles.length - WORKERS_NAMED;
  const more = unnamed > 0 ? `, and ${unnamed} more cannot take it either` : '';
  return obstacles.slice(0, WORKERS_NAMED).join('; ') + more;
}
