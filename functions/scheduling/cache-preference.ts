// Which of several equal workers already has a job's files. It only breaks ties, so no job waits for such a worker.
import { outputKey } from '../../shared/contracts/cache-keys.js';
import type { Needs } from '../../shared/contracts/submission.js';
import type { Candidate } from './fit.js';

/** What dispatch knows of a job's files. */
export interface JobFiles {
  job_id: string;
  epoch: number;
  cache_keys?: string | undefined;
}

type Lack = (worker: Candidate) => number;

/** A guest could claim anything to draw jobs, so it is believed only about a job whose files are its own already. */
function has({ profile }: Candidate, key: string, { guest_data }: Needs): boolean {
  const isBelieved = !profile.guest || (guest_data !== undefined && guest_data === profile.joined_with);
  return isBelieved && (profile.cached ?? '').includes(key);
}

function lackOf(keys: string[], needs: Needs): Lack[] {
  return keys.length > 0 ? [(worker) => keys.filter((key) => !has(worker, key, needs)).length] : [];
}

/** A measure that is least for a worker with the output of an earlier attempt, if there can be one. */
export function lackOfOutput({ job_id, epoch }: JobFiles, needs: Needs): Lack[] {
  return lackOf(epoch > 0 ? [outputKey(job_id)] : [], needs);
}

/** The same for its environment and inputs, which count alike. */
export function lackOfInputs({ cache_keys }: JobFiles, needs: Needs): Lack[] {
  return lackOf(cache_keys?.split(' ') ?? [], needs);
}
