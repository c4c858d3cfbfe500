import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

export interface LastMember {
  worker_id: string;
  /** Its worker was not lost, and is connected. */
  has_survived: boolean;
}

const run = scriptBeside<{ job_ids: string[] }, { members: LastMember[][] }>(import.meta.url);

/** By job: the members of its last attempt, by rank. */
export async function readLastMembers(redis: Redis, jobIds: string[]): Promise<Map<string, LastMember[]>> {
  if (jobIds.length === 0) return new Map();
  const { members } = await run(redis, { job_ids: jobIds });
  return new Map(jobIds.map((id, index) => [id, luaList(members[index] ?? [])]));
}
