import type { AttemptId, Slot } from '../../../shared/contracts/attempt-report.js';
import { soldRamGb } from '../../../shared/contracts/sold-sizes.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { type Reply, scriptBeside } from '../script.js';

interface Assignee {
  worker_id: string;
  incarnation: string;
  /** Needed if the attempt has several members. */
  address?: string | undefined;
  slot: Slot;
  /** As the worker reports it. */
  ram_gb: number;
  /** The id of its token, if that is a guest's. */
  guest?: string | null;
  pool?: string | null;
}

/** `members` are by rank. */
type Request = AttemptId & { queue: string; members: Assignee[] };
type Answer = Reply<
  'done' | 'needs_changed' | 'job_unavailable' | 'over_limit' | 'worker_unavailable' | 'wrong_members'
>;

const run = scriptBeside<Request, Answer>(import.meta.url);

export function assignJob(redis: Redis, { members, ...request }: Request): Promise<Answer> {
  return run(redis, {
    ...request,
    members: members.map((member) => ({ ...member, ram_gb: soldRamGb(member.ram_gb) })),
  });
}
