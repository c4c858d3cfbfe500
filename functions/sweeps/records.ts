import type { Deps } from '../deps.js';
import { recordJob } from '../state/records/job-records.js';
import { storeLogTail } from '../state/records/log-segments.js';
import { workOff } from './each-job.js';

const RETRY_AFTER_MS = 5000;

/** Writes to the store what so far only Redis knows. */
export async function catchUpStore(deps: Deps): Promise<Record<string, number>> {
  return {
    records: await workOff(deps, 'unrecorded', RETRY_AFTER_MS, (jobId) => recordJob(deps, jobId)),
    logs: await workOff(deps, 'unstored-logs', RETRY_AFTER_MS, (jobId) => storeLogTail(deps, jobId)),
  };
}
