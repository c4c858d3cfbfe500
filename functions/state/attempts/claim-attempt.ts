import type { Claim } from '../../../shared/contracts/attempt-report.js';
import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import type { Assignment } from '../../../shared/protocol/task.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, type Reply, scriptBeside } from '../script.js';
import { decodeSnapshot, type RawSnapshot } from '../snapshot.js';

interface Claimed {
  job: JobSnapshot;
  claim: Claim;
  /** Absent if the job has none, or Redis lost them. */
  secrets?: Record<string, string>;
}

type Request = Assignment & { worker_id: string; incarnation: string };
type NotClaimed = Reply<'in_review' | 'unknown' | 'fenced'>;

const run = scriptBeside<
  Request,
  Reply<'done', { snapshot: RawSnapshot; claim: Claim; secrets?: string }> | NotClaimed
>(import.meta.url);

export async function claimAttempt(
  redis: Redis,
  request: Request,
): Promise<Reply<'done', Claimed> | NotClaimed> {
  const reply = await run(redis, request);
  if (reply.status !== 'done') return reply;
  const { claim, secrets } = reply;
  return {
    status: 'done',
    job: decodeSnapshot(reply.snapshot),
    claim: { ...claim, slot: { ...claim.slot, gpus: luaList(claim.slot.gpus) } },
    secrets: secrets === undefined ? undefined : JSON.parse(secrets),
  };
}
