import { rationed } from '../../shared/storage/rationed-checks.js';
import { purgeAndRecord } from '../changes/job-changes.js';
import type { Deps } from '../deps.js';
import { readJobs } from '../state/jobs/read-jobs.js';
import { announceStore } from '../state/records/store-identity.js';
import { finishCleanUp } from '../state/upkeep/finish-clean-up.js';
import { listEndedBefore } from '../state/upkeep/list-ended-before.js';
import { takeDue } from '../state/upkeep/take-due.js';
import { recountUsage } from '../state/users/recount-usage.js';
import { cleanJob } from './clean-job.js';
import { forEachJob } from './each-job.js';
import { resolveOverdueBatches } from './overdue-batches.js';
import { abortAbandonedBlobs } from './partial-uploads.js';

const SWEEPS_BETWEEN_LOOKS_AT_HEIRS = 4;
const BETWEEN_LOOKS_AT_BLOBS_MS = 3_600_000;
const BETWEEN_ANNOUNCEMENTS_MS = 300_000;

async function purgeExpired(deps: Deps, ageMs: number, hasTime: () => boolean): Promise<number> {
  let [purged, kept] = [0, 0];
  while (hasTime()) {
    const jobs = await readJobs(
      deps.redis,
      await listEndedBefore(deps.redis, { age_ms: ageMs, skip: kept, limit: 100 }),
    );
    if (jobs.length === 0) break;
    for (const job of jobs) {
      // It may have been retried, and ended again, since it was listed.
      const expired = job.read_at - job.updated_at >= ageMs;
      if (expired && (await purgeAndRecord(deps, job)).status === 'done') purged++;
      else kept++;
    }
  }
  return purged;
}

/** The only place where a job's data is deleted from the store, apart from old series and the pieces of uploads. */
export async function cleanUp(deps: Deps): Promise<Record<string, number>> {
  const { redis, store, settings } = deps;
  const started = performance.now();
  const hasTime = (): boolean => performance.now() - started < settings.sweepMs;
  await recountUsage(redis, {});
  const counts = { batches: await resolveOverdueBatches(deps), purged: 0, jobs: 0, deleted: 0 };
  if (settings.retentionMs) counts.purged = await purgeExpired(deps, settings.retentionMs, hasTime);
  do {
    const { job_ids, ticket } = await takeDue(redis, 'clean-ups', settings.sweepMs * 2);
    if (job_ids.length === 0) break;
    await forEachJob(deps, job_ids, async (job_id) => {
      const { deleted, unfinished, hasHeirs } = await cleanJob(deps, job_id);
      const forHeirs = hasHeirs ? settings.sweepMs * SWEEPS_BETWEEN_LOOKS_AT_HEIRS : undefined;
      await finishCleanUp(redis, {
        job_id,
        ticket,
        again_in_ms: unfinished ? settings.sweepMs / 2 : forHeirs,
      });
      counts.jobs++;
      counts.deleted += deleted;
    });
  } while (hasTime());
  await rationed(store, 'abandoned blobs', BETWEEN_LOOKS_AT_BLOBS_MS, () => abortAbandonedBlobs(deps));
  await rationed(store, 'announced', BETWEEN_ANNOUNCEMENTS_MS, () => announceStore(deps));
  return counts;
}
