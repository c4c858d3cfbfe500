import type { Pool } from '../../../shared/contracts/pool.js';
import type { PoolDefinition } from '../../pools/definition.js';
import { machinesOf, problemOf, stateOfMachine } from '../../pools/status.js';
import type { PoolState } from '../../state/pools/pools-state.js';
import type { PoolsReading } from '../../state/pools/read-pools.js';
import { iso } from './job-view.js';

const UNTENDED =
  'No control plane is looking after this pool, so its idle workers leave by themselves and nothing runs its stop. Check BATON_POOLS_FILE.';

/** A pool that no control plane has in its file any more is shown for as long as it has machines. */
export function viewPools({ state, tended, now }: PoolsReading, inOwnFile: PoolDefinition[] = []): Pool[] {
  const unswept = inOwnFile
    .filter(({ name }) => !state.pools.some((pool) => pool.name === name))
    .map(({ name, offers, min, max }): PoolState => ({ name, digest: '', offers, min, max, wanted: min }));
  return [...state.pools, ...unswept].flatMap((pool) => {
    const { name, wanted, min, max, offers, failure } = pool;
    const own = machinesOf(pool, state);
    const isTended = tended.includes(name) || inOwnFile.some((each) => each.name === name);
    if (!isTended && own.length === 0) return [];
    const machines = own.map((machine) => ({
      worker_id: machine.worker_id,
      state: stateOfMachine(machine),
      launched_at: iso(machine.launched_at),
    }));
    return {
      name,
      wanted,
      starting: machines.filter((machine) => machine.state === 'starting').length,
      running: machines.filter((machine) => machine.state === 'running').length,
      problem: isTended ? problemOf(pool, own) : UNTENDED,
      retry_at: failure && failure.retry_at > now ? iso(failure.retry_at) : null,
      ...{ min, max, offers, machines },
    };
  });
}
