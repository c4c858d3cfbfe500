import { HAND_OFF } from '../../shared/contracts/abilities.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import type { RunningJob } from '../state/jobs/read-running.js';
import { leastBy, suitableWorkers, workerToStartOn } from './choose-worker.js';
import { type Candidate, slotFor } from './fit.js';
import type { Reservation } from './plan.js';
import { ownerOf, type Sharing, Turns } from './turns.js';
import { type Borrowed, COSTS, chooseVictims, without } from './victims.js';

/** Where a job within its owner's guarantee will start, and the jobs that must leave first. */
export interface Room extends Reservation {
  owner: string;
  victims: RunningJob[];
}

export interface Fleet {
  /** Those that take jobs, whether or not they have a free slot. */
  workers: Candidate[];
  /** A slot whose job is not among these is about to be free. */
  running: RunningJob[];
  /** Those that dispatch would make if nothing were pre-empted. */
  reservations: Reservation[];
}

export interface PreemptionPolicy extends Sharing {
  /** BATON_PREEMPT_SECONDS. */
  preemptMs: number;
}

const MOST_DOUBLINGS = 5;

/**
 * A job that was pre-empted before it had saved is left alone until it saves, or for a time that doubles each time.
 * Otherwise a stream of guaranteed jobs could keep it from ever getting anywhere.
 */
function isSpared({ has_saved, fruitless, ran_ms }: RunningJob, preemptMs: number): boolean {
  return !has_saved && fruitless > 0 && ran_ms < preemptMs * 2 ** Math.min(fruitless - 1, MOST_DOUBLINGS);
}

function borrowedGpus(running: RunningJob[], { shares }: Sharing): Borrowed {
  const used = new Map<string, number>();
  for (const { owner, gpus } of running) used.set(owner, (used.get(owner) ?? 0) + gpus);
  return (owner) => (used.get(owner) ?? 0) - (shares.get(owner)?.limits.guaranteed_gpus ?? 0);
}

function cheapestRoom(
  queue: JobQueue,
  workers: Candidate[],
  running: RunningJob[],
  policy: PreemptionPolicy,
): { worker: Candidate; victims: RunningJob[] } | undefined {
  const free = workerToStartOn(queue, workers);
  if (free) return { worker: free, victims: [] };
  const borrowed = borrowedGpus(running, policy);
  const byId = new Map(running.map((job) => [job.job_id, job]));
  const mayBeAsked = (job: RunningJob): boolean =>
    job.owner !== ownerOf(queue) && (job.is_asked || !isSpared(job, policy.preemptMs));
  const rooms = suitableWorkers(queue, workers)
    .filter(({ profile }) => profile.abilities.includes(HAND_OFF))
    .flatMap((worker) => {
      const candidates = worker.taken.flatMap(({ job_id }) => byId.get(job_id) ?? []).filter(mayBeAsked);
      const victims = chooseVictims(queue.needs, worker, candidates, borrowed);
      return victims ? { worker, victims } : [];
    });
  return leastBy(
    rooms,
    COSTS.map((cost) => (room) => cost(room.victims)),
  );
}

/**
 * Finds room for each job that is within its owner's guarantee. The result is every pre-emption that is wanted now, so
 * one that was asked for earlier and is not in it is called off.
 */
export function planRooms(queues: JobQueue[], fleet: Fleet, policy: PreemptionPolicy): Room[] {
  const rooms: Room[] = [];
  let { running } = fleet;
  const workerOf = new Map(running.map(({ job_id, worker_id }) => [job_id, worker_id]));
  let workers = fleet.workers.map((worker) => ({
    ...worker,
    taken: worker.taken.filter(({ job_id }) => workerOf.get(job_id) === worker.worker_id),
  }));
  const turns = new Turns(queues, policy, new Set(fleet.reservations.map(({ job_id }) => job_id)));

  for (let turn = turns.next(); turn?.isGuaranteed; turn = turns.next()) {
    if (turn.isUnread) continue;
    const { queue, job } = turn;
    const room = cheapestRoom(queue, workers, running, policy);
    if (!room) {
      // What left that worker would go to this job, and not to one that comes after it.
      const reserved = fleet.reservations.find(({ job_id }) => job_id === job.job_id);
      workers = workers.filter(({ worker_id }) => worker_id !== reserved?.worker_id);
      continue;
    }
    const { worker, victims } = room;
    const emptied = without(worker, victims);
    worker.taken = [...emptied.taken, slotFor(job.job_id, queue.needs, emptied)];
    running = running.filter((each) => !victims.includes(each));
    rooms.push({ job_id: job.job_id, worker_id: worker.worker_id, owner: ownerOf(queue), victims });
    turns.start(1);
  }
  return rooms;
}
