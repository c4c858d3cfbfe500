import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

const run = scriptBeside<object, { worker_ids: string[] }>(import.meta.url);

export async function forgetDeparted(redis: Redis): Promise<string[]> {
  return luaList((await run(redis, {})).worker_ids);
}
