import pLimit from 'p-limit';
import type { Deps } from '../deps.js';
import { listJobIds } from '../state/jobs/list-job-ids.js';
import { type LiveJob, readJobs } from '../state/jobs/read-jobs.js';

/** Visits one owner's group, newest first: so dependents come before the jobs that they need. */
export async function forEachInGroup(
  { redis }: Deps,
  group: string,
  owner: string | null,
  visit: (job: LiveJob) => Promise<void>,
): Promise<void> {
  const limit = pLimit(16);
  let cursor: string | undefined;
  do {
    const page = await listJobIds(redis, { group, owner: owner ?? '' }, 200, cursor);
    await limit.map(await readJobs(redis, page.job_ids), visit);
    cursor = page.cursor;
  } while (cursor);
}
