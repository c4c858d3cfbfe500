import type { Assignment } from '../../../shared/protocol/task.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, type Reply, scriptBeside } from '../script.js';

const run = scriptBeside<{ job_id: string; reader: string }, Reply<'done', { checkpoint_ids: string[] }>>(
  import.meta.url,
);

/** `reader` is a member of an attempt that depends on the job: see `readerOf`. */
export async function readOutputs(redis: Redis, jobId: string, reader: string): Promise<string[]> {
  return luaList((await run(redis, { job_id: jobId, reader })).checkpoint_ids);
}

/** Each member has its own pins, so that the first to finish a download releases nobody else's. */
export function readerOf({ fence, rank }: Assignment): string {
  return rank === 0 ? fence : `${fence}/${rank}`;
}
