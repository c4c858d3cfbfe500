import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

const run = scriptBeside<{ job_ids: string[] }, { job_ids: string[] }>(import.meta.url);

export async function findPurged(redis: Redis, jobIds: string[]): Promise<Set<string>> {
  return new Set(luaList((await run(redis, { job_ids: jobIds })).job_ids));
}
