// How many nodes a job on several is short of, and why each other worker is not one of them.
import { plural } from '../../shared/runtime/units.js';
import type { UnreachablePair } from '../state/fleet/read-unreachable.js';
import { leastBy } from './choose-worker.js';
import { fewestNodes } from './node-counts.js';
import { listObstacles, obstacle, type ReadyJob, type Worker } from './obstacle.js';
import { requirementsOf } from './requirements.js';
import { addressFamilyOf, apartBy, guestTokenOf, teamsAmong } from './teams.js';

function largestTeam(job: ReadyJob, workers: Worker[], unreachable: UnreachablePair[]): Worker[] {
  const addressed = workers.filter(addressFamilyOf);
  const teams = teamsAmong(addressed, { fewest: 1, most: fewestNodes(job.needs) }, apartBy(unreachable));
  return leastBy(teams, [(team) => -team.length]) ?? [];
}

function whyNotIn(team: Worker[], worker: Worker, unreachable: UnreachablePair[]): string | undefined {
  const [first = worker] = team;
  if (!addressFamilyOf(worker)) return 'has no address for other nodes to reach (--address)';
  if (guestTokenOf(worker) !== guestTokenOf(first))
    return `cannot be mixed with ${first.worker_id}, since a guest shares a job only with workers of its own token`;
  if (worker.profile.pool !== first.profile.pool)
    return `cannot be mixed with ${first.worker_id}, since a pool's machines share a job only with each other`;
  if (addressFamilyOf(worker) !== addressFamilyOf(first))
    return `has an ${addressFamilyOf(worker)} address, and ${first.worker_id} an ${addressFamilyOf(first)} one`;
  for (const { workers, reason } of unreachable) {
    if (!workers.includes(worker.worker_id)) continue;
    const other = team.find(({ worker_id }) => workers.includes(worker_id));
    if (other) return `and ${other.worker_id} cannot reach each other (${reason})`;
  }
}

/** `hindrance` says what keeps a worker from being a node, whichever the others are. */
function findMissing(
  job: ReadyJob,
  workers: Worker[],
  unreachable: UnreachablePair[],
  hindrance: (worker: Worker) => string | undefined,
): { missing: number; obstacles: string[] } {
  const hindrances = new Map(workers.map((worker) => [worker, hindrance(worker)]));
  const usable = workers.filter((worker) => !hindrances.get(worker));
  const team = largestTeam(job, usable, unreachable);
  // What keeps a usable worker out is the least obvious, so it comes first.
  const others = [...new Set([...usable, ...workers])].filter((worker) => !team.includes(worker));
  return {
    missing: fewestNodes(job.needs) - team.length,
    obstacles: others.flatMap((worker) => {
      const why = hindrances.get(worker) ?? whyNotIn(team, worker, unreachable);
      return why ? `${worker.worker_id} ${why}` : [];
    }),
  };
}

function countMissing(missing: number, { needs }: ReadyJob): string {
  const size = `${needs.min_nodes ? 'at least ' : ''}${fewestNodes(needs)}`;
  return `${missing} of ${size} nodes ${missing === 1 ? 'is' : 'are'} missing`;
}

/** Undefined unless the job could not start even if every worker were idle. */
export function explainTooFewNodes(
  job: ReadyJob,
  workers: Worker[],
  unreachable: UnreachablePair[],
): string | undefined {
  const requirements = requirementsOf(job.needs);
  const { missing, obstacles } = findMissing(job, workers, unreachable, (worker) => {
    const unmet = requirements.find(({ metBy }) => !metBy(worker.profile));
    if (unmet) return `does not meet its need for ${unmet.wanted}`;
    return obstacle(job, { ...worker, taken: [], reserved_for: undefined });
  });
  if (missing === 0) return undefined;
  const connected = `only ${plural(workers.length, 'worker')} ${workers.length === 1 ? 'is' : 'are'} connected`;
  const reasons = [
    workers.length < fewestNodes(job.needs) && connected,
    obstacles.length > 0 && listObstacles(obstacles),
  ];
  return `${countMissing(missing, job)}: ${reasons.filter(Boolean).join('; ')}`;
}

/** Undefined if enough of the workers that suit it are free. */
export function explainBusyNodes(
  job: ReadyJob,
  suitable: Worker[],
  unreachable: UnreachablePair[],
): string | undefined {
  const { missing, obstacles } = findMissing(job, suitable, unreachable, (worker) => obstacle(job, worker));
  if (missing === 0) return undefined;
  return `waiting for free workers, as ${countMissing(missing, job)}: ${listObstacles(obstacles)}`;
}
