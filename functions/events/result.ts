import type { AttemptId } from '../../shared/contracts/attempt-report.js';
import { recordJob } from '../../shared/records/job-records.js';
import { settleAttempt } from '../../shared/state/attempts/settle-attempt.js';
import type { Deps } from '../deps.js';
import { followUp } from './follow-up.js';

/** Turns the outcome that a worker recorded into the job's state. */
export async function result({ job_id, fence }: AttemptId, deps: Deps): Promise<{ settled: boolean }> {
  const { status } = await settleAttempt(deps.redis, { job_id, fence });
  await followUp(deps);
  await recordJob(deps, job_id);
  return { settled: status === 'done' };
}
