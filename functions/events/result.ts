import type { AttemptId } from '../../shared/contracts/attempt-report.js';
import { followUp } from '../changes/follow-up.js';
import type { Deps } from '../deps.js';
import { settleAttempt } from '../state/attempts/settle-attempt.js';
import { recordJob } from '../state/records/job-records.js';

/** Turns the outcome that a worker recorded into the job's state. */
export async function result({ job_id, fence }: AttemptId, deps: Deps): Promise<{ settled: boolean }> {
  const { status } = await settleAttempt(deps.redis, { job_id, fence });
  await followUp(deps);
  await recordJob(deps, job_id);
  return { settled: status === 'done' };
}
