import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

type Question = { job_ids: string[]; for_guest: boolean };

const run = scriptBeside<Question, { job_ids: string[] }>(import.meta.url);

export async function findFinished(redis: Redis, question: Question): Promise<string[]> {
  return luaList((await run(redis, question)).job_ids);
}
