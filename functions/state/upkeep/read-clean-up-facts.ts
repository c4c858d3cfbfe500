import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, type Reply, scriptBeside } from '../script.js';
import { decodeSnapshot, type RawSnapshot } from '../snapshot.js';

type Facts<Job> =
  | Reply<'done', Job & { pinned: string[] }>
  | Reply<'purged', { revision: number; pinned: string[] }>
  | Reply<'unknown'>;

const run = scriptBeside<{ job_id: string }, Facts<{ snapshot: RawSnapshot }>>(import.meta.url);

/** `pinned` holds the ids of checkpoints that are being read. */
export async function readCleanUpFacts(redis: Redis, jobId: string): Promise<Facts<{ job: JobSnapshot }>> {
  const facts = await run(redis, { job_id: jobId });
  if (facts.status === 'unknown') return facts;
  const pinned = luaList(facts.pinned).map((pin) => pin.slice(0, pin.indexOf(' ')));
  return facts.status === 'done'
    ? { status: 'done', job: decodeSnapshot(facts.snapshot), pinned }
    : { ...facts, pinned };
}
