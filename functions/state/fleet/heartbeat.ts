import type { AttemptFacts, AttemptId, Claim } from '../../../shared/contracts/attempt-report.js';
import type { WorkerMode } from '../../../shared/contracts/states.js';
import type { WorkerProfile } from '../../../shared/contracts/worker.js';
import type { HandOff, Verdict } from '../../../shared/protocol/heartbeat.js';
import type { Assignment } from '../../../shared/protocol/task.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, type Reply, scriptBeside } from '../script.js';

export type ReportedAttempt = AttemptId & { facts: AttemptFacts; claim?: Claim };

interface Heartbeat {
  worker_id: string;
  /** From `newIncarnation`. The process with the higher one owns the id. */
  incarnation: string;
  sequence: number;
  interval_ms: number;
  /** The mode it last heard, in case Redis has forgotten. */
  mode: WorkerMode;
  leaving: boolean;
  /** It asks to be cordoned. */
  cordon?: boolean | undefined;
  /** It reaches Redis through the API, so its silence during an outage of the API does not count against it. */
  via_api: boolean;
  /** Sent when it has changed, or Redis asks for it. */
  profile?: WorkerProfile;
  attempts: ReportedAttempt[];
  joined_with?: string | undefined;
  confined?: boolean;
  guest?: boolean;
  /** The pool that launched it. */
  pool?: string | null;
  /** The process of another token that a confined worker may take the id from. */
  replaces?: string | undefined;
}

interface HeartbeatNews {
  mode: WorkerMode;
  needs_profile: boolean;
  wants_dispatch: boolean;
  /** One for each attempt reported, in order. */
  verdicts: Verdict[];
  /** Attempts that are this worker's, and that it did not report. */
  assignments: Assignment[];
  hand_offs: HandOff[];
  kept?: boolean;
  interval_ms: number;
}

type Answer = Reply<'done', HeartbeatNews> | Reply<'replaced' | 'stale'>;

const run = scriptBeside<Omit<Heartbeat, 'profile'> & { profile?: string }, Answer>(import.meta.url);

export async function sendHeartbeat(redis: Redis, heartbeat: Heartbeat): Promise<Answer> {
  const reply = await run(redis, { ...heartbeat, profile: JSON.stringify(heartbeat.profile) });
  if (reply.status !== 'done') return reply;
  return {
    ...reply,
    verdicts: luaList(reply.verdicts),
    assignments: luaList(reply.assignments),
    hand_offs: luaList(reply.hand_offs),
  };
}
