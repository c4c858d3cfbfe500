import type { Redis } from '../../../shared/queues/redis.js';
import { type Reply, scriptBeside } from '../script.js';

export interface Progress {
  /** How many the log has, and whether an attempt may add more. */
  lines: number;
  is_written: boolean;
  read: number;
  /** The series of so many lines is in the store. */
  folded: number;
  /** As JSON, the state of the reader after `read` lines. */
  reader?: string;
  /** What the lines after `folded` said, as lines of JSON. */
  recent: string;
}

const run = scriptBeside<{ job_id: string }, Reply<'done', Progress> | Reply<'gone'>>(import.meta.url);

export async function readProgress(redis: Redis, jobId: string): Promise<Progress | undefined> {
  const reply = await run(redis, { job_id: jobId });
  return reply.status === 'done' ? reply : undefined;
}
