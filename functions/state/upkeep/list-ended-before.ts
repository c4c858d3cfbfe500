import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

const run = scriptBeside<{ age_ms: number; skip: number; limit: number }, { job_ids: string[] }>(
  import.meta.url,
);

export async function listEndedBefore(
  redis: Redis,
  args: { age_ms: number; skip: number; limit: number },
): Promise<string[]> {
  return luaList((await run(redis, args)).job_ids);
}
