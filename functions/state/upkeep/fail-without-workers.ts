import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

const run = scriptBeside<object, { job_ids: string[] }>(import.meta.url);

export async function failWithoutWorkers(redis: Redis): Promise<string[]> {
  return luaList((await run(redis, {})).job_ids);
}
