import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import type { Blame } from './error-lines.js';

/** How the attempt ended for one member. One that was ended because of another says `stopped`. */
export interface OwnReport extends Blame {
  outcome: AttemptOutcome;
  /** Its own worker had a hand-off to make. A member that rank 0 stops says `drained` too, and knows of no reason. */
  wasAskedToHandOff?: boolean;
}

export interface MemberReport extends OwnReport {
  rank: number;
  name: string;
}

/** A script fails when a peer goes away, so every reason to move the job comes before a failure. */
function precedence({ outcome, followsPeer, wasAskedToHandOff }: MemberReport): number {
  if (outcome.kind === 'released' && !outcome.fall_back_to)
    return outcome.error_code === 'worker_lost' ? 0 : 1;
  if (outcome.kind === 'drained') return wasAskedToHandOff ? 2 : 3;
  if (outcome.kind === 'failed' || outcome.kind === 'released')
    return followsPeer ? { perhaps: 5, surely: 6 }[followsPeer] : 4;
  return outcome.kind === 'stopped' ? 7 : 8;
}

/** A launcher's summary may have pushed the error itself out of the end of stderr. */
function withOwnError(error: string, { ownError }: Blame): string {
  if (!ownError || error.includes(ownError)) return error;
  return error.replace(/:?$/m, () => `: ${ownError}`);
}

/**
 * The attempt's outcome. `reports` are in the order in which the members ended. `handOffReason` is rank 0's, which
 * hears of every member's.
 */
export function jointOutcome(reports: MemberReport[], handOffReason?: string): AttemptOutcome {
  const first = reports.reduce((a, b) => (precedence(b) < precedence(a) ? b : a));
  const { outcome, rank, name } = first;
  if (outcome.kind === 'completed') return reports.find((report) => report.rank === 0)?.outcome ?? outcome;
  if (outcome.kind === 'stopped') return outcome;
  if (outcome.kind === 'drained' && !first.wasAskedToHandOff)
    return handOffReason ? { kind: 'drained', reason: handOffReason } : { kind: 'stopped' };
  if (outcome.kind === 'failed') {
    // The member that failed first may have been killed while its launcher was still winding down.
    const cause = first.followsPeer ? reports.find(({ ownError }) => ownError) : undefined;
    const error = cause
      ? `on ${cause.name}, the script failed: ${cause.ownError}`
      : `on ${name}, ${withOwnError(outcome.error, first)}`;
    return { ...outcome, error };
  }
  const isAboutAnother = outcome.kind === 'released' && (outcome.rank !== undefined || outcome.unreachable);
  if (rank === 0 || isAboutAnother) return outcome;
  const reason = `on ${name}, ${outcome.reason}`;
  return outcome.kind === 'released' ? { ...outcome, reason, rank } : { ...outcome, reason };
}
