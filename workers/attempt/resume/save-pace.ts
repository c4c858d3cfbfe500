import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import { earlierRunsMs } from './earlier-runs.js';

type History = Pick<JobSnapshot, 'attempts'>;

const FIRST_GUESS_BETWEEN_LOSSES_MS = 3_600_000;
/** A save must rest for a moment before it can be copied. */
const SOONEST_MS = 3000;
/** However often workers fail, saving takes at most a tenth of the time. */
const LEAST_COSTS_BETWEEN_SAVES = 10;
/** A young job may spend a hundredth of its time on extra saves, so that a loss does not undo nearly all of it. */
const COSTS_BETWEEN_EARLY_SAVES = 100;

export function msBetweenSaves(costMs: number, job: History, runningNowMs: number, atMostMs: number): number {
  const ranMs = earlierRunsMs(job).reduce((sum, ms) => sum + ms, runningNowMs);
  // A drain is no loss, since it asks for a save.
  const losses = job.attempts.filter(
    ({ outcome, script_started_at }) => outcome === 'lost' && script_started_at,
  ).length;
  const betweenLossesMs = losses > 0 ? ranMs / losses : Math.max(FIRST_GUESS_BETWEEN_LOSSES_MS, ranMs);
  // Young's rule: the interval at which the time spent saving, plus the work that losses undo, is least.
  const best = Math.sqrt(2 * costMs * betweenLossesMs);
  const early = Math.max(ranMs / 4, COSTS_BETWEEN_EARLY_SAVES * costMs);
  // The first save is one more than the rule asks for, and the wait for the second makes up for it.
  const isFirstInterval = losses === 0 && ranMs < early;
  const wanted = isFirstInterval ? early : Math.min(best, early);
  return Math.min(atMostMs, Math.max(wanted, SOONEST_MS, LEAST_COSTS_BETWEEN_SAVES * costMs));
}
