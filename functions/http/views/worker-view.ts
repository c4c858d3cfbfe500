import type { WorkerState } from '../../../shared/contracts/states.js';
import type { LostWorker, Worker, WorkerProfile } from '../../../shared/contracts/worker.js';
import type { LastSighting } from '../../state/fleet/read-lost-workers.js';
import type { LiveWorker } from '../../state/fleet/read-workers.js';
import { iso } from './job-view.js';

export function workerState({ mode, profile, taken }: LiveWorker): WorkerState {
  if (mode !== 'active') return mode;
  if (profile.problem) return 'set_aside';
  return taken.length > 0 ? 'busy' : 'idle';
}

/** Leaves out the keys of its cache, which would tell one user of another's inputs. */
function shown({ cached: _, ...profile }: WorkerProfile): Omit<WorkerProfile, 'cached'> {
  return profile;
}

export function workerView(worker: LiveWorker): Worker {
  return {
    worker_id: worker.worker_id,
    state: workerState(worker),
    jobs: [...new Set(worker.taken.map((slot) => slot.job_id))],
    gpu_jobs: Object.fromEntries(worker.taken.flatMap((slot) => slot.gpus.map((gpu) => [gpu, slot.job_id]))),
    last_heartbeat_at: iso(worker.seen_at),
    ...shown(worker.profile),
  };
}

export function lostWorkerView({ worker_id, seen_at, profile }: LastSighting): LostWorker {
  return { worker_id, last_heartbeat_at: iso(seen_at), ...shown(profile) };
}
