import type { Settings } from '../../../shared/config/settings.js';
import { CHECKPOINT_FORMAT } from '../../../shared/contracts/abilities.js';
import type { SweepTask } from '../../../shared/contracts/queue-messages.js';
import type { Redis } from '../../../shared/queues/redis.js';
import type { Phase } from '../rebuild/read-phase.js';
import { luaList, scriptBeside } from '../script.js';

export interface Parts {
  api: boolean;
  handlers: boolean;
}

export interface ClockReading {
  now: number;
  /** The latest time that any tick has seen since the last step. */
  latest: number;
  /** How many steps the deadlines have been adjusted to. */
  steps: number;
}

interface Due {
  clock: ClockReading;
  phase: Phase;
  due: (SweepTask | 'dispatch')[];
  /** Until the next deadline, or the next regular tick. */
  next_ms: number;
}

const run = scriptBeside<Parts & { policy: string }, Due>(import.meta.url);

/** A second, unless leases are so short that an outage between two ticks could outlast one. */
export function tickPeriodMs(settings: Settings): number {
  return Math.max(50, Math.min(1000, Math.floor(settings.minLeaseMs / 5)));
}

/** Deadlines are set inside Redis, also on behalf of workers, so the tick keeps the control plane's settings there. */
export async function tick(redis: Redis, settings: Settings, parts: Parts): Promise<Due> {
  const policy = JSON.stringify({
    tick_ms: tickPeriodMs(settings),
    lease_ms: settings.leaseMs,
    min_lease_ms: settings.minLeaseMs,
    sweep_ms: settings.sweepMs,
    upload_ms: settings.uploadTimeoutMs,
    approval_ms: settings.approvalMs,
    orphan_ms: settings.orphanMs,
    max_lifetime_losses: settings.maxLifetimeLosses,
    max_log_bytes: settings.maxLogBytes,
    checkpoint_format: CHECKPOINT_FORMAT,
    notify: settings.notifyUrl !== undefined,
  });
  const reply = await run(redis, { ...parts, policy });
  return { ...reply, due: luaList(reply.due) };
}
