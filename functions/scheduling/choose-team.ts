// Which workers a job starts on, or has reserved: all that it needs, or none.
import type { LastMember } from '../state/fleet/read-last-members.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import type { JobFiles } from './cache-preference.js';
import {
  bestFirst,
  leastBy,
  sortedBy,
  suitableWorkers,
  workersWithRoom,
  workerToStartOn,
} from './choose-worker.js';
import { type Candidate, fits, freeGpus } from './fit.js';
import { fewestNodes, mostNodes } from './node-counts.js';
import { type AreApart, teamsAmong } from './teams.js';

/** Those that had a rank keep it, if the team is large enough to have it. The others fill the gaps. */
function byRank<T extends Candidate>(team: T[], last: LastMember[]): T[] {
  const kept = team.map((_, rank) => team.find(({ worker_id }) => worker_id === last[rank]?.worker_id));
  const others = team.filter((worker) => !kept.includes(worker));
  return kept.map((worker) => worker ?? (others.shift() as T));
}

/**
 * As many workers with room as may run together, up to `most`, by rank. `last` are the members of the job's last
 * attempt, by rank. They come first, since they still have its files.
 */
export function teamToStartOn<T extends Candidate>(
  queue: JobQueue,
  workers: T[],
  areApart: AreApart,
  most: number,
  last: LastMember[] = [],
  job?: JobFiles,
): T[] | undefined {
  if (mostNodes(queue.needs) === 1) {
    const worker = workerToStartOn(queue, workers, job);
    return worker && [worker];
  }
  const isNew = ({ worker_id }: Candidate): number =>
    Number(!last.some((member) => member.worker_id === worker_id));
  const sorted = sortedBy(workersWithRoom(queue, workers), [isNew, ...bestFirst(queue.needs, job)]);
  const best = leastBy(teamsAmong(sorted, { fewest: fewestNodes(queue.needs), most }, areApart), [
    (team) => -team.length,
    (team) => team.filter(isNew).length,
  ]);
  return best && byRank(best, last);
}

function smallestTeams<T extends Candidate>({ needs }: JobQueue, workers: T[], areApart: AreApart): T[][] {
  return teamsAmong(workers, { fewest: fewestNodes(needs), most: fewestNodes(needs) }, areApart);
}

/** Whether these workers could run the queue's jobs once their own have ended. */
export function couldRun(queue: JobQueue, workers: Candidate[], areApart: AreApart): boolean {
  const suitable = suitableWorkers(queue, workers);
  if (fewestNodes(queue.needs) === 1) return suitable.length > 0;
  return smallestTeams(queue, suitable, areApart).length > 0;
}

/**
 * The team that is nearest to having room. Reserving one only brings it nearer, and it is given up only for one that is
 * nearer still, so the job gets there.
 */
export function teamToReserve<T extends Candidate & { reserved_for?: string }>(
  queue: JobQueue,
  jobId: string,
  workers: T[],
  areApart: AreApart,
): T[] | undefined {
  const { needs } = queue;
  const distances: ((worker: T) => number)[] = [
    (worker) => Math.max(0, needs.gpus - freeGpus(worker, needs).length),
    (worker) => (fits(needs, worker) ? 0 : worker.taken.length),
  ];
  const isReserved = (worker: T): boolean => worker.reserved_for === jobId;
  const sorted = sortedBy(suitableWorkers(queue, workers), [
    ...distances,
    (worker) => Number(!isReserved(worker)),
  ]);
  return leastBy(
    [sorted.filter(isReserved), sorted].flatMap((among) => smallestTeams(queue, among, areApart)),
    distances.map((distance) => (team) => team.reduce((sum, worker) => sum + distance(worker), 0)),
  );
}
