import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import type { Redis } from '../../../shared/queues/redis.js';
import type { Store } from '../../../shared/storage/store.js';
import { type Reply, scriptBeside } from '../script.js';
import { readStoredTally, type Tally } from './segments.js';

type Chunk = AttemptId & { rank: number; first: number; lines: number };
type Ack = Fenced<{ accepted: number; stored: number; tail_bytes: number }>;

const run = scriptBeside<
  Chunk & { stored_tally: Tally | undefined },
  Ack | Reply<'needs_tally', { at: number }>
>(import.meta.url);

export async function appendLog(
  { redis, store }: { redis: Redis; store: Store },
  chunk: Chunk,
  text: string | Buffer,
): Promise<Ack> {
  let stored_tally: Tally | undefined;
  for (;;) {
    const reply = await run(redis, { ...chunk, stored_tally }, text);
    if (reply.status !== 'needs_tally') return reply;
    stored_tally = await readStoredTally(store, chunk.job_id, reply.at);
  }
}
