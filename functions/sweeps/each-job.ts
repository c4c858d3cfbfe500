import pLimit from 'p-limit';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import type { Deps } from '../deps.js';

const AT_ONCE = 8;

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
