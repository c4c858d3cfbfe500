import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, type Reply, scriptBeside } from '../script.js';

export interface Tail {
  lines: number;
  /** So many lines from the start are in the store. */
  stored: number;
  /** A chunk of an attempt on several nodes has a `Tally`, as JSON. */
  chunks: { first: number; end: number; bytes: number; text: string; tally?: string }[];
}

const run = scriptBeside<{ job_id: string }, Reply<'done', Tail> | Reply<'gone'>>(import.meta.url);

export async function readLogTail(redis: Redis, jobId: string): Promise<Tail | undefined> {
  const reply = await run(redis, { job_id: jobId });
  return reply.status === 'done' ? { ...reply, chunks: luaList(reply.chunks) } : undefined;
}
