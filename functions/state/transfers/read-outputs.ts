import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, type Reply, scriptBeside } from '../script.js';

const run = scriptBeside<{ job_id: string; reader: string }, Reply<'done', { checkpoint_ids: string[] }>>(
  import.meta.url,
);

/** `reader` is the fence of an attempt that depends on the job. */
export async function readOutputs(redis: Redis, jobId: string, reader: string): Promise<string[]> {
  return luaList((await run(redis, { job_id: jobId, reader })).checkpoint_ids);
}
