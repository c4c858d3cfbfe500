import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';
import { NO_POOLS, type PoolsState } from './pools-state.js';

export interface PoolsReading {
  now: number;
  era: string;
  /** No rebuild is under way. */
  is_ready: boolean;
  /** Since when joined workers have been able to report. */
  heard_since: number;
  revision: string;
  state: PoolsState;
  /** The pools that a control plane has swept lately. */
  tended: string[];
}

const run = scriptBeside<object, Omit<PoolsReading, 'state'> & { state?: string }>(import.meta.url);

export async function readPools(redis: Redis): Promise<PoolsReading> {
  const reply = await run(redis, {});
  return { ...reply, state: reply.state ? JSON.parse(reply.state) : NO_POOLS, tended: luaList(reply.tended) };
}
