import pLimit from 'p-limit';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import type { Deps } from '../deps.js';
import { takeDue } from '../state/upkeep/take-due.js';

const AT_ONCE = 8;
const BATCHES_PER_SWEEP = 50;

/** Does a chore for each job. An outage ends it; any other failure is logged and holds up no other job. */
export async function forEachJob(
  { log }: Deps,
  jobIds: string[],
  chore: (jobId: string) => Promise<unknown>,
): Promise<void> {
  let outage: Outage | undefined;
  await pLimit(AT_ONCE).map(jobIds, async (jobId) => {
    try {
      if (!outage) await chore(jobId);
    } catch (error) {
      if (error instanceof Outage) outage = error;
      else log.error({ job_id: jobId, cause: messageOf(error) }, 'the sweep failed on a job');
    }
  });
  if (outage) throw outage;
}

/** Does a chore for the jobs that are due for it, and returns their count. One that fails is due again after `retryMs`. */
export async function workOff(
  deps: Deps,
  name: Parameters<typeof takeDue>[1],
  retryMs: number,
  chore: (jobId: string) => Promise<unknown>,
): Promise<number> {
  let done = 0;
  for (let batch = 0; batch < BATCHES_PER_SWEEP; batch++) {
    const { job_ids } = await takeDue(deps.redis, name, retryMs);
    if (job_ids.length === 0) break;
    await forEachJob(deps, job_ids, chore);
    done += job_ids.length;
  }
  return done;
}
