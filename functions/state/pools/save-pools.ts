import { randomToken } from '../../../shared/contracts/ids.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { type Reply, scriptBeside } from '../script.js';
import type { PoolsState } from './pools-state.js';
import type { PoolsReading } from './read-pools.js';

/** What only a sweep says. */
interface SweepNews {
  swept: string[];
  /** The pools whose next machines an elastic job should wait for. */
  gathering: string[];
}

const run = scriptBeside<
  Partial<SweepNews> &
    Record<'seen' | 'era' | 'revision', string> &
    Record<'retired' | 'forgotten', string[]>,
  Reply<'done' | 'changed'>
>(import.meta.url);

function idsOf({ machines }: PoolsState, which: 'all' | 'retired'): Set<string> {
  return new Set(machines.flatMap((each) => (which === 'all' || each.retired_at ? each.worker_id : [])));
}

function addedTo(before: Set<string>, after: Set<string>): string[] {
  return [...after].filter((id) => !before.has(id));
}

/** A compare-and-set. False if the state has changed since `reading`, or a machine to retire has been given a job. */
export async function savePools(
  redis: Redis,
  reading: PoolsReading,
  state: PoolsState,
  news?: SweepNews,
): Promise<boolean> {
  const json = JSON.stringify(state);
  const { status } = await run(
    redis,
    {
      ...news,
      seen: reading.revision,
      era: reading.era,
      // Not a counter, which would come round again after a loss of Redis's data.
      revision: randomToken(),
      retired: addedTo(idsOf(reading.state, 'retired'), idsOf(state, 'retired')),
      forgotten: addedTo(idsOf(state, 'all'), idsOf(reading.state, 'all')),
    },
    json === JSON.stringify(reading.state) ? undefined : json,
  );
  return status === 'done';
}
