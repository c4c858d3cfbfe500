import { layout } from '../../../shared/storage/layout.js';
import { readLogTail, type Tail } from '../logs/read-log-tail.js';
import { encodeSegment } from '../logs/segments.js';
import { trimLogTail } from '../logs/trim-log-tail.js';
import type { Backends } from './job-records.js';

/** Puts what was read of a tail in the store, and then takes it out of Redis. Returns whether that was all of it. */
export async function storeSegment({ redis, store }: Backends, jobId: string, tail?: Tail): Promise<boolean> {
  const last = tail?.chunks.at(-1);
  if (!tail || !last) return true;
  const { end, tally } = last;
  const bytes = tail.chunks.reduce((sum, chunk) => sum + chunk.bytes, 0);
  await store.put(layout.logSegment(jobId, tail.stored, end), encodeSegment(tail.chunks));
  await trimLogTail(redis, { job_id: jobId, first: tail.stored, end, bytes, tally });
  return end === tail.lines;
}

/** Moves a log's tail from Redis to the store. Anyone may: its lines passed the fence on their way in. */
export async function storeLogTail(backends: Backends, jobId: string): Promise<void> {
  while (!(await storeSegment(backends, jobId, await readLogTail(backends.redis, jobId))));
}
