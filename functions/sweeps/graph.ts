import type { Deps } from '../deps.js';
import { propagateGraph } from '../state/upkeep/propagate-graph.js';

/** Carries a job's end or retry to all that depends on it, in steps that are each short for Redis. */
export async function followGraph({ redis, events }: Deps): Promise<Record<string, number>> {
  let dependents = 0;
  for (;;) {
    const { told, more } = await propagateGraph(redis, {});
    dependents += told;
    if (told > 0) await events.dispatch();
    if (!more) return { dependents };
  }
}
