import { propagateGraph } from '../../shared/state/upkeep/propagate-graph.js';
import type { Deps } from '../deps.js';

/** After a job has changed state: tells its nearest dependents, leaves the rest to the sweep, and wakes dispatch. */
export async function followUp({ redis, events }: Deps): Promise<void> {
  const { more } = await propagateGraph(redis, {});
  await Promise.all([events.dispatch(), more && events.sweep('graph')]);
}
