import { layout } from '../../../shared/storage/layout.js';
import { readLogTail } from '../logs/read-log-tail.js';
import { encodeSegment } from '../logs/segments.js';
import { trimLogTail } from '../logs/trim-log-tail.js';
import type { Backends } from './job-records.js';

/** Moves a log's tail from Redis to the store. Anyone may: its lines passed the fence on their way in. */
export async function storeLogTail({ redis, store }: Backends, jobId: string): Promise<void> {
  for (;;) {
    const tail = await readLogTail(redis, jobId);
    const end = tail?.chunks.at(-1)?.end;
    if (!tail || !end) return;
    const bytes = tail.chunks.reduce((sum, chunk) => sum + chunk.bytes, 0);
    const tally = tail.chunks.at(-1)?.tally;
    await store.put(layout.logSegment(jobId, tail.stored, end), encodeSegment(tail.chunks));
    await trimLogTail(redis, { job_id: jobId, first: tail.stored, end, bytes, tally });
    if (end === tail.lines) return;
  }
}
