import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

const run = scriptBeside<object, { pools: string[] }>(import.meta.url);

export async function readGathering(redis: Redis): Promise<string[]> {
  return luaList((await run(redis, {})).pools);
}
