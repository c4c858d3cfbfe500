// Where room can be made for one job, and at what cost.
import { HAND_OFF } from '../../shared/contracts/abilities.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import type { RunningJob } from '../state/jobs/read-running.js';
import { bestFirst, leastBy, sortedBy, suitableWorkers } from './choose-worker.js';
import { type Candidate, fits } from './fit.js';
import { fewestNodes } from './node-counts.js';
import { type AreApart, groupsOf, largestTeamIn } from './teams.js';
import { type Borrowed, COSTS, chooseVictims, onlyNeeded, without } from './victims.js';

/** The workers that a job would start on, and the jobs that must leave first. */
export interface Clearing {
  workers: Candidate[];
  victims: RunningJob[];
}

export interface Borrowers {
  /** By id, the jobs that may be asked to leave. */
  jobs: Map<string, RunningJob>;
  borrowed: Borrowed;
}

const CHEAPEST_FIRST = COSTS.map((cost) => (each: { victims: RunningJob[] }) => cost(each.victims));

/** Each of the workers on which room can be made, and who must leave it besides those that are `leaving` anyway. */
function roomsOn(
  { needs }: JobQueue,
  workers: Candidate[],
  leaving: RunningJob[],
  { jobs, borrowed }: Borrowers,
): { worker: Candidate; victims: RunningJob[] }[] {
  return workers.flatMap((worker) => {
    const rest = without(worker, leaving);
    const candidates = worker.profile.abilities.includes(HAND_OFF)
      ? rest.taken.flatMap(({ job_id }) => jobs.get(job_id) ?? [])
      : [];
    const victims = chooseVictims(needs, rest, candidates, borrowed, leaving);
    return victims ? { worker, victims } : [];
  });
}

/** Picks the cheapest worker, one at a time. A victim on several nodes leaves them all, so its cost counts only once. */
function clearTeamIn(
  group: Candidate[],
  queue: JobQueue,
  borrowers: Borrowers,
  areApart: AreApart,
): Clearing | undefined {
  const workers: Candidate[] = [];
  const victims: RunningJob[] = [];
  let left = group;
  for (let missing = fewestNodes(queue.needs); missing > 0; missing--) {
    const rooms = sortedBy(roomsOn(queue, left, victims, borrowers), CHEAPEST_FIRST);
    if (rooms.length < missing) return undefined;
    const possible = rooms.map(({ worker }) => worker);
    const [next, ...others] = largestTeamIn(possible, missing, areApart);
    if (!next || others.length + 1 < missing) return undefined;
    workers.push(next);
    victims.push(...(rooms[possible.indexOf(next)]?.victims ?? []));
    left = possible.filter((each) => each !== next && !areApart(next.worker_id, each.worker_id));
  }
  const makeRoom = (leaving: RunningJob[]) =>
    workers.every((each) => fits(queue.needs, without(each, leaving)));
  return { workers, victims: onlyNeeded(victims, makeRoom) };
}

/** Room on all the nodes that the queue's jobs need at the least, or on none. */
export function cheapestClearing(
  queue: JobQueue,
  workers: Candidate[],
  borrowers: Borrowers,
  areApart: AreApart,
): Clearing | undefined {
  const suitable = suitableWorkers(queue, workers);
  const clearings =
    fewestNodes(queue.needs) === 1
      ? roomsOn(queue, suitable, [], borrowers).map(({ worker, victims }) => ({ workers: [worker], victims }))
      : groupsOf(sortedBy(suitable, bestFirst(queue.needs))).flatMap(
          (group) => clearTeamIn(group, queue, borrowers, areApart) ?? [],
        );
  return leastBy(clearings, CHEAPEST_FIRST);
}
