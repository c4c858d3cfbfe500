import type { Settings } from '../../shared/config/settings.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { pause } from '../../shared/runtime/waiting.js';
import type { LeavingRules } from '../../workers/leaving/leaving-rules.js';

const EXIT_MS = 50;
const LOOK_EVERY_MS = 1000;
const NEVER = Number.POSITIVE_INFINITY;

/** `time` is on `Date.now()`, and may be further off than a timer reaches. */
async function exitAt(time: number, why: string, log: Logger, calledOff?: AbortSignal): Promise<void> {
  if (time === NEVER) return;
  while (Date.now() < time && !calledOff?.aborted)
    await pause(Math.min(time - Date.now(), LOOK_EVERY_MS), calledOff);
  if (calledOff?.aborted) return;
  log.warn(`this worker exits: ${why}`);
  process.exit(0);
}

/** For a worker that has not left by then, because it never got to register or is still deleting its folders. */
export function exitAtDeadline({ deadline = NEVER }: LeavingRules, log: Logger): void {
  void exitAt(deadline - EXIT_MS, 'its deadline has come', log);
}

/** A step of the start waits for the control plane for ever, unless the worker is one that leaves when it has no job. */
export function exitUnlessDoneInTime<T>(
  step: Promise<T>,
  { idleMs = NEVER, unkeptMs = NEVER }: LeavingRules,
  { connectTimeoutMs }: Settings,
  log: Logger,
): Promise<T> {
  const done = new AbortController();
  const patienceMs = Math.max(Math.min(idleMs, unkeptMs), 2 * connectTimeoutMs);
  void exitAt(Date.now() + patienceMs, 'it has not reached the control plane', log, done.signal);
  return step.finally(() => done.abort());
}

/** Slurm sends SIGTERM more than once, so a second one must not end the drain. A second SIGINT still ends the process. */
export function drainOnEverySigterm(drain: () => void): void {
  const earlier = process.listeners('SIGTERM');
  process.on('SIGTERM', drain);
  for (const listener of earlier) process.off('SIGTERM', listener);
}
