import type { Deps } from '../deps.js';
import { type Heir, listHeirs } from '../state/records/heirs.js';
import { readCleanUpFacts } from '../state/upkeep/read-clean-up-facts.js';

// An heir is recorded just before it is accepted. One that is still unknown after this long never was.
const NEVER_ACCEPTED_MS = 86_400_000;

async function mayStillNeedIt({ redis }: Deps, heir: Heir): Promise<boolean> {
  const facts = await readCleanUpFacts(redis, heir.jobId);
  if (facts.status === 'unknown') return Date.now() - heir.submittedAt < NEVER_ACCEPTED_MS;
  return facts.status === 'done' && facts.job.state !== 'COMPLETED';
}

/** A job's heirs, by whether they may yet start from its checkpoint. One that failed may be retried. */
export async function surveyHeirs(deps: Deps, jobId: string): Promise<{ waiting: Heir[]; done: Heir[] }> {
  const heirs: { waiting: Heir[]; done: Heir[] } = { waiting: [], done: [] };
  for (const heir of await listHeirs(deps.store, jobId))
    heirs[(await mayStillNeedIt(deps, heir)) ? 'waiting' : 'done'].push(heir);
  return heirs;
}
