import { Outage } from '../../../shared/runtime/errors.js';
import { jittered, outlastOutage, pause } from '../../../shared/runtime/waiting.js';
import type { Deps } from '../../deps.js';
import type { PoolsState } from '../../state/pools/pools-state.js';
import { readPools } from '../../state/pools/read-pools.js';
import { savePools } from '../../state/pools/save-pools.js';

/** Applies `change` to a copy of the state and saves that, again if another handler came first. It waits out a rebuild. */
export function changePools<Result>(
  { redis, closing }: Deps,
  change: (state: PoolsState, now: number) => Result,
): Promise<Result> {
  return outlastOutage(async () => {
    for (;;) {
      const reading = await readPools(redis);
      if (!reading.is_ready || reading.state.era !== reading.era)
        throw new Outage('Baton is checking its pools against the store');
      const state = structuredClone(reading.state);
      const result = change(state, reading.now);
      if (await savePools(redis, reading, state)) return result;
      await pause(jittered(10));
    }
  }, closing);
}
