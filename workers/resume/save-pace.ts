import type { JobSnapshot } from '../../shared/contracts/job-state.js';

const FIRST_GUESS_BETWEEN_LOSSES_MS = 3_600_000;
/** A save must rest for a moment before it can be copied. */
const SOONEST_MS = 3000;
/** However often workers fail, saving takes at most a tenth of the time. */
const LEAST_COSTS_BETWEEN_SAVES = 10;

/** The running time between the job's losses. A drain is no loss, since it asks for a save. */
function msBetweenLosses({ attempts }: Pick<JobSnapshot, 'attempts'>, runningNowMs: number): number {
  const ranMs = attempts.reduce(
    (sum, { script_started_at: from, script_ended_at, last_seen_at, ended_at }) => {
      const until = script_ended_at ?? last_seen_at ?? ended_at;
      return from && until ? sum + Math.max(0, until - from) : sum;
    },
    runningNowMs,
  );
  const losses = attempts.filter(
    ({ outcome, script_started_at }) => outcome === 'lost' && script_started_at,
  ).length;
  return losses > 0 ? ranMs / losses : Math.max(FIRST_GUESS_BETWEEN_LOSSES_MS, ranMs);
}

/** Young's rule: the interval at which the time spent saving, plus the work that losses undo, is least. */
export function msBetweenSaves(
  costMs: number,
  job: Pick<JobSnapshot, 'attempts'>,
  runningNowMs: number,
  atMostMs: number,
): number {
  const best = Math.sqrt(2 * costMs * msBetweenLosses(job, runningNowMs));
  return Math.min(atMostMs, Math.max(best, SOONEST_MS, LEAST_COSTS_BETWEEN_SAVES * costMs));
}
