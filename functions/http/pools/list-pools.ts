import { PoolList } from '../../../shared/contracts/pool.js';
import { beginEra } from '../../pools/outcomes.js';
import { route } from '../../route.js';
import { readPools } from '../../state/pools/read-pools.js';
import { listMachines } from '../../state/records/machines.js';
import { viewPools } from '../views/pool-view.js';

export const listPools = route({
  method: 'get',
  path: '/pools',
  summary: 'List the pools that start machines on demand, in the order in which they are tried',
  roles: ['user'],
  responses: { 200: PoolList },
  async handle(_input, { redis, store, pools }) {
    const reading = await readPools(redis);
    const state = structuredClone(reading.state);
    // Until the first sweep after a rebuild, only the store knows the machines that Redis forgot.
    if (pools && state.era !== reading.era)
      beginEra(state, reading.era, await listMachines(store), reading.now);
    return { status: 200, json: { pools: viewPools({ ...reading, state }, pools) } satisfies PoolList };
  },
});
