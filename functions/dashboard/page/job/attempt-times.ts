import type { Attempt, Job } from '../../../../shared/contracts/job.js';
import { hasEnded } from '../../../../shared/contracts/states.js';

type History = Pick<Job, 'state' | 'attempts'>;

/** An attempt's moments, in order, in milliseconds. */
interface Phases {
  start: number;
  scriptStart: number;
  /** From here to the end, a failure took its work. The end itself for an attempt that did not fail. */
  unsavedFrom: number;
  end: number;
}

export function hasFailed({ outcome }: Attempt): boolean {
  return outcome === 'lost' || outcome === 'failed' || outcome === 'timed_out';
}

export function phasesOf(attempt: Attempt, now: number): Phases {
  const start = Date.parse(attempt.started_at);
  const end = Math.max(start, attempt.ended_at ? Date.parse(attempt.ended_at) : now);
  const atMostEnd = (time: string | null): number => (time ? Math.min(end, Date.parse(time)) : end);
  const scriptStart = atMostEnd(attempt.script_started_at);
  const saved = attempt.last_checkpoint_at ? atMostEnd(attempt.last_checkpoint_at) : scriptStart;
  return { start, scriptStart, unsavedFrom: hasFailed(attempt) ? saved : end, end };
}

export function runTime({ attempts }: History, now: number): number {
  return attempts
    .map((attempt) => phasesOf(attempt, now))
    .reduce((sum, { scriptStart, end }) => sum + end - scriptStart, 0);
}

/** What failures cost: work after the last checkpoint, and the time from a lost worker until the script ran again. */
export function timeLost({ state, attempts }: History, now: number): { unsaved: number; recovery: number } {
  const lost = { unsaved: 0, recovery: 0 };
  let downSince: number | undefined;
  for (const attempt of attempts) {
    const { scriptStart, unsavedFrom, end } = phasesOf(attempt, now);
    lost.unsaved += end - unsavedFrom;
    if (downSince !== undefined) lost.recovery += Math.max(0, scriptStart - downSince);
    const stillDown = downSince !== undefined && !attempt.script_started_at;
    // After any other failure the job waits for a person to retry it, which is not recovery.
    const waitsForRetry = hasFailed(attempt) || attempt.outcome === 'cancelled';
    downSince = attempt.outcome === 'lost' || (stillDown && !waitsForRetry) ? end : undefined;
  }
  if (downSince !== undefined && !hasEnded(state)) lost.recovery += Math.max(0, now - downSince);
  return lost;
}
