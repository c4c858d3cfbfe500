import type { JobQueue } from '../state/fleet/read-queues.js';
import type { RunningJob } from '../state/jobs/read-running.js';
import { teamToStartOn } from './choose-team.js';
import { type Clearing, cheapestClearing } from './clearing.js';
import { type Candidate, slotFor } from './fit.js';
import { NO_TEAM_FACTS, type Reservation, type TeamFacts } from './plan.js';
import { ownerOf, type Sharing, type Turn, Turns } from './turns.js';
import { type Borrowed, without } from './victims.js';

/** A worker on which a job within its owner's guarantee will start. A job has one for each node. */
export interface Room extends Reservation {
  owner: string;
  /** The jobs that must leave first, from any of its nodes. Only a job's first room lists them. */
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

function clearingFor(
  { queue, job, nodesWithinGuarantee }: Turn,
  workers: Candidate[],
  running: RunningJob[],
  policy: PreemptionPolicy,
  { areApart, lastMembers }: TeamFacts,
): Clearing | undefined {
  const free = teamToStartOn(
    queue,
    workers,
    areApart,
    nodesWithinGuarantee,
    lastMembers.get(job.job_id),
    job,
  );
  if (free) return { workers: free, victims: [] };
  const mayBeAsked = (each: RunningJob): boolean =>
    each.owner !== ownerOf(queue) && (each.is_asked || !isSpared(each, policy.preemptMs));
  const jobs = new Map(running.filter(mayBeAsked).map((each) => [each.job_id, each]));
  return cheapestClearing(queue, workers, { jobs, borrowed: borrowedGpus(running, policy) }, areApart);
}

/**
 * Finds room for each job that is within its owner's guarantee. The result is every pre-emption that is wanted now, so
 * one that was asked for earlier and is not in it is called off.
 */
export function planRooms(
  queues: JobQueue[],
  fleet: Fleet,
  policy: PreemptionPolicy,
  facts: TeamFacts = NO_TEAM_FACTS,
): Room[] {
  const rooms: Room[] = [];
  let { running } = fleet;
  const workersOf = new Map(running.map(({ job_id, worker_ids }) => [job_id, worker_ids]));
  let workers = fleet.workers.map((worker) => ({
    ...worker,
    taken: worker.taken.filter(({ job_id }) => workersOf.get(job_id)?.includes(worker.worker_id)),
  }));
  const turns = new Turns(queues, policy, new Set(fleet.reservations.map(({ job_id }) => job_id)));

  for (let turn = turns.next(); turn?.isGuaranteed; turn = turns.next()) {
    if (turn.isUnread) continue;
    const { queue, job } = turn;
    const clearing = clearingFor(turn, workers, running, policy, facts);
    if (!clearing) {
      // What left those workers would go to this job, and not to one that comes after it.
      const reserved = fleet.reservations.flatMap((each) =>
        each.job_id === job.job_id ? each.worker_id : [],
      );
      workers = workers.filter(({ worker_id }) => !reserved.includes(worker_id));
      continue;
    }
    const { victims } = clearing;
    if (victims.length > 0) for (const worker of workers) worker.taken = without(worker, victims).taken;
    running = running.filter((each) => !victims.includes(each));
    for (const [index, worker] of clearing.workers.entries()) {
      worker.taken.push(slotFor(job.job_id, queue.needs, worker));
      const { worker_id } = worker;
      rooms.push({
        job_id: job.job_id,
        worker_id,
        owner: ownerOf(queue),
        victims: index === 0 ? victims : [],
      });
    }
    turns.start(clearing.workers.length);
  }
  return rooms;
}
