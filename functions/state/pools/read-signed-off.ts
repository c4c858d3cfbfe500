import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

const run = scriptBeside<{ worker_ids: string[] }, { worker_ids: string[] }>(import.meta.url);

export async function readSignedOff(redis: Redis, worker_ids: string[]): Promise<string[]> {
  return worker_ids.length > 0 ? luaList((await run(redis, { worker_ids })).worker_ids) : [];
}
