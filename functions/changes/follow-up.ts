import type { Deps } from '../deps.js';
import { propagateGraph } from '../state/upkeep/propagate-graph.js';

/** After a job has changed state: tells its nearest dependents, leaves the rest to the sweep, and wakes dispatch. */
export async function followUp({ redis, events }: Deps): Promise<void> {
  const { more } = await propagateGraph(redis, {});
  await Promise.all([events.dispatch(), more && events.sweep('graph')]);
}
