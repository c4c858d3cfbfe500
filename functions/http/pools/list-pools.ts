import { PoolList } from '../../../shared/contracts/pool.js';
import { route } from '../../route.js';
import { readPools } from '../../state/pools/read-pools.js';
import { viewPools } from '../views/pool-view.js';

export const listPools = route({
  method: 'get',
  path: '/pools',
  summary: 'List the pools that start machines on demand, in the order in which they are tried',
  roles: ['user'],
  responses: { 200: PoolList },
  async handle(_input, { redis, pools }) {
    return { status: 200, json: { pools: viewPools(await readPools(redis), pools) } satisfies PoolList };
  },
});
