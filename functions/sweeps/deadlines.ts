import { followUp } from '../changes/follow-up.js';
import type { Deps } from '../deps.js';
import { recordJob } from '../state/records/job-records.js';
import { type DeadlineKind, expireDeadlines } from '../state/upkeep/expire-deadlines.js';
import { forEachJob } from './each-job.js';

/** Acts on every deadline of one kind that has passed. Returns the jobs that changed. */
export async function expireAll({ redis, log }: Deps, kind: DeadlineKind): Promise<string[]> {
  const changed: string[] = [];
  for (;;) {
    const { checked, job_ids } = await expireDeadlines(redis, kind);
    if (checked === 0) return changed;
    for (const job_id of job_ids) log.info({ job_id, deadline: kind }, 'a deadline passed');
    changed.push(...job_ids);
  }
}

/** Dispatch comes first, so that a slow store delays no recovery. */
export async function followUpAndRecord(deps: Deps, jobIds: string[]): Promise<void> {
  if (jobIds.length === 0) return;
  await followUp(deps);
  await forEachJob(deps, jobIds, (jobId) => recordJob(deps, jobId));
}
