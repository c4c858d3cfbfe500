import type { AttemptId } from '../../shared/contracts/attempt-report.js';
import { followUp } from '../changes/follow-up.js';
import type { Deps } from '../deps.js';
import { settleAttempt } from '../state/attempts/settle-attempt.js';
import { recordSnapshot } from '../state/records/job-records.js';
import { decodeSnapshot } from '../state/snapshot.js';

/** Turns the outcome that a worker recorded into the job's state. */
export async function result({ job_id, fence }: AttemptId, deps: Deps): Promise<{ settled: boolean }> {
  const { status, unrecorded, concerns_dependents, wants_dispatch } = await settleAttempt(deps.redis, {
    job_id,
    fence,
  });
  // Dispatch comes first, since a slot is empty meanwhile.
  if (concerns_dependents) await followUp(deps);
  else if (wants_dispatch) await deps.events.dispatch();
  if (unrecorded) await recordSnapshot(deps, decodeSnapshot(unrecorded));
  return { settled: status === 'done' };
}
