import type { Needs } from '../../shared/contracts/submission.js';

export function mostNodes({ nodes = 1 }: Needs): number {
  return nodes;
}

/** The fewest nodes that the job can start on. Limits, guarantees, reservations and pre-emption go by this. */
export function fewestNodes({ nodes = 1, min_nodes = nodes }: Needs): number {
  return min_nodes;
}

/** On all nodes together. */
export function fewestGpus(needs: Needs): number {
  return needs.gpus * fewestNodes(needs);
}

/** The most nodes that such a job can have out of so many GPUs. */
export function nodesWithin(needs: Needs, gpus: number): number {
  return needs.gpus === 0 ? mostNodes(needs) : Math.min(mostNodes(needs), Math.floor(gpus / needs.gpus));
}
