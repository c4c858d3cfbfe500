import type { UnreachablePair } from '../state/fleet/read-unreachable.js';
import type { Share } from '../state/users/read-shares.js';
import type { Preemption } from '../state/users/save-preemptions.js';
import { explainBusyNodes, explainTooFewNodes } from './missing-nodes.js';
import { fewestNodes } from './node-counts.js';
import { listObstacles, obstacle, type ReadyJob, type Worker } from './obstacle.js';
import { requirementsOf } from './requirements.js';
import { explainLimit, explainOthers, explainRoom } from './sharing-reason.js';
import { isWithinGuarantee } from './turns.js';

/** How the job stands among users. */
export interface Standing {
  share: Share;
  /** By user, the jobs that come before it. */
  ahead: Map<string, number>;
  /** Those that make room for it. */
  preemptions: Preemption[];
}

/** Undefined if a worker is free. */
function explainBusyWorkers(job: ReadyJob, suitable: Worker[]): string | undefined {
  const obstacles: string[] = [];
  for (const worker of suitable) {
    const why = obstacle(job, worker);
    if (!why) return undefined;
    obstacles.push(`${worker.worker_id} ${why}`);
  }
  return `waiting for a free worker: ${listObstacles(obstacles)}`;
}

/** Why a job that is ready to run is still queued, in plain words. */
export function explainWait(
  job: ReadyJob,
  workers: Worker[],
  { share, ahead, preemptions }: Standing,
  unreachable: UnreachablePair[] = [],
): string {
  const nodes = fewestNodes(job.needs);
  const allMissing = nodes > 1 ? `${nodes} of ${nodes} nodes are missing: ` : '';
  if (workers.length === 0) return `${allMissing}no workers are connected; start one with "baton worker"`;

  let suitable = workers;
  for (const { metBy, wanted, shortfall } of requirementsOf(job.needs)) {
    const left = suitable.filter((worker) => metBy(worker.profile));
    if (left.length > 0) {
      suitable = left;
      continue;
    }
    const among = suitable.length < workers.length ? 'of those that meet its other needs, ' : '';
    const lack = `needs ${wanted}, but ${among}${shortfall(suitable.map((worker) => worker.profile))}`;
    return nodes > 1 ? `${allMissing}each ${lack}` : lack;
  }

  const ownReason =
    (nodes > 1 ? explainTooFewNodes(job, workers, unreachable) : undefined) ??
    explainLimit(job.needs, share) ??
    explainRoom(preemptions);
  if (ownReason) return ownReason;

  const others = explainOthers(job.needs, ahead);
  const busy = nodes > 1 ? explainBusyNodes(job, suitable, unreachable) : explainBusyWorkers(job, suitable);
  if (!busy)
    return `waiting its turn to be dispatched to ${nodes > 1 ? 'free workers' : 'a free worker'}${others}`;
  const guarantee = isWithinGuarantee(job.needs, share)
    ? ". It is within its owner's guarantee, but nothing in its way is being pre-empted"
    : '';
  return `${busy}${guarantee}${others}`;
}
