import type { Deps } from '../deps.js';
import { recordJob } from '../state/records/job-records.js';
import { storeLogTail } from '../state/records/log-segments.js';
import { takeDue } from '../state/upkeep/take-due.js';
import { forEachJob } from './each-job.js';

const RETRY_AFTER_MS = 5000;
const BATCHES_PER_SWEEP = 50;

async function workOff(
  deps: Deps,
  chore: 'unrecorded' | 'unstored-logs',
  write: typeof recordJob,
): Promise<number> {
  let done = 0;
  for (let batch = 0; batch < BATCHES_PER_SWEEP; batch++) {
    const { job_ids } = await takeDue(deps.redis, chore, RETRY_AFTER_MS);
    if (job_ids.length === 0) break;
    await forEachJob(deps, job_ids, (jobId) => write(deps, jobId));
    done += job_ids.length;
  }
  return done;
}

/** Writes to the store what so far only Redis knows. */
export async function catchUpStore(deps: Deps): Promise<Record<string, number>> {
  return {
    records: await workOff(deps, 'unrecorded', recordJob),
    logs: await workOff(deps, 'unstored-logs', storeLogTail),
  };
}
