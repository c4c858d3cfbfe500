// Listing every record takes as long as there are jobs. After a plain restart of Redis, work need not wait for that:
// each job that a script asks for is compared with its own records, and then goes on.
import pLimit from 'p-limit';
import { pause } from '../../shared/runtime/waiting.js';
import { layout } from '../../shared/storage/layout.js';
import { listSorted } from '../../shared/storage/objects.js';
import type { Deps } from '../deps.js';
import { advanceHeadStart } from '../state/rebuild/advance-head-start.js';
import { restoreJobs } from '../state/rebuild/restore-jobs.js';
import { luaList } from '../state/script.js';
import { compareRecords, fetchDifference } from './rebuild-survey.js';

const LISTINGS_AT_ONCE = 16;
const ASK_AGAIN_MS = 25;

/** False if the store has a later state of any of them than Redis. Otherwise, their logs are caught up. */
async function areCurrent(deps: Deps, generation: string, jobIds: string[]): Promise<boolean> {
  const limit = pLimit(LISTINGS_AT_ONCE);
  const listings = await limit.map(new Set(jobIds), (id) => listSorted(deps.store, layout.recordsOf(id)));
  const { urgent, history } = await compareRecords(
    deps,
    listings.flat().map(({ key }) => key),
  );
  if ([...urgent, ...history].some(({ behind }) => behind)) return false;
  const logs = await limit.map(urgent, async (running) => (await fetchDifference(deps, running)) ?? []);
  if (logs.length > 0) await restoreJobs(deps.redis, generation, logs.flat());
  return true;
}

/** Checks the jobs that scripts are waiting for, until the head start is over or the signal aborts. */
export async function checkJobsOnDemand(deps: Deps, generation: string, signal: AbortSignal): Promise<void> {
  let findings = { checked: [] as string[], found_loss: false };
  while (!signal.aborted) {
    const reply = await advanceHeadStart(deps.redis, { generation, ...findings });
    if (reply.status === 'over') return;
    const wanted = luaList(reply.wanted);
    if (wanted.length === 0) await pause(ASK_AGAIN_MS, signal);
    // A job waits again when its dependency is retried, and only the dependency's record says so.
    const concerned = wanted.flatMap(({ job_id, depends_on }) => [job_id, ...(depends_on?.split(',') ?? [])]);
    findings = {
      checked: wanted.map(({ job_id }) => job_id),
      found_loss: !(await areCurrent(deps, generation, concerned)),
    };
  }
}

/** For when Redis has lost data. All jobs then wait for the rebuild, since only the full listing shows how much. */
export async function endHeadStart({ redis }: Deps, generation: string): Promise<void> {
  await advanceHeadStart(redis, { generation, checked: [], found_loss: true });
}
