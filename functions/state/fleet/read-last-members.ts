import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

const run = scriptBeside<{ job_ids: string[] }, { workers: string[][] }>(import.meta.url);

/** By job: the workers of its last attempt, by rank. */
export async function readLastMembers(redis: Redis, jobIds: string[]): Promise<Map<string, string[]>> {
  if (jobIds.length === 0) return new Map();
  const { workers } = await run(redis, { job_ids: jobIds });
  return new Map(jobIds.map((id, index) => [id, luaList(workers[index] ?? [])]));
}
