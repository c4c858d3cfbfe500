import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

type Chore = 'unrecorded' | 'unstored-logs' | 'unread-logs' | 'clean-ups';

interface Taken {
  job_ids: string[];
  /** The time until which they are hidden. If a job still has that due time later, nobody has asked for its chore again. */
  ticket: number;
}

const run = scriptBeside<{ chore: Chore; limit: number; hide_ms: number }, Taken>(import.meta.url);

export async function takeDue(redis: Redis, chore: Chore, hideMs: number): Promise<Taken> {
  const { job_ids, ticket } = await run(redis, { chore, limit: 64, hide_ms: hideMs });
  return { job_ids: luaList(job_ids), ticket };
}
