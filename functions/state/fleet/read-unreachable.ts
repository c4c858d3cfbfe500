import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

/** Two workers that failed to connect, and are not to share an attempt for now. */
export interface UnreachablePair {
  workers: [string, string];
  reason: string;
  ms_left: number;
}

const run = scriptBeside<object, { pairs: UnreachablePair[] }>(import.meta.url);

export async function readUnreachable(redis: Redis): Promise<UnreachablePair[]> {
  return luaList((await run(redis, {})).pairs);
}
