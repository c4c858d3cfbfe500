import { readJobs } from '../../shared/state/jobs/read-jobs.js';
import { finishCleanUp } from '../../shared/state/upkeep/finish-clean-up.js';
import { listEndedBefore } from '../../shared/state/upkeep/list-ended-before.js';
import { takeDue } from '../../shared/state/upkeep/take-due.js';
import { layout } from '../../shared/storage/layout.js';
import { purgeAndRecord } from '../changes/job-changes.js';
import type { Deps } from '../deps.js';
import { cleanJob } from './clean-job.js';
import { forEachJob } from './each-job.js';
import { resolveOverdueBatches } from './overdue-batches.js';

// No record says that a blob's upload was given up, so only one far older than any live upload counts as such.
const ABANDONED_AFTER_MS = 7 * 86_400_000;
const SWEEPS_BETWEEN_LOOKS_AT_HEIRS = 4;

async function abortAbandonedBlobs({ store }: Deps): Promise<void> {
  for await (const upload of store.listPartial(layout.blobs)) {
    if (Date.now() - upload.startedAt.getTime() > ABANDONED_AFTER_MS) await store.abortPartial(upload);
  }
}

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

/** The only place where anything is deleted from the store. */
export async function cleanUp(deps: Deps): Promise<Record<string, number>> {
  const { redis, settings } = deps;
  const started = performance.now();
  const hasTime = (): boolean => performance.now() - started < settings.sweepMs;
  const counts = { batches: await resolveOverdueBatches(deps), purged: 0, jobs: 0, deleted: 0 };
  if (settings.retentionMs) counts.purged = await purgeExpired(deps, settings.retentionMs, hasTime);
  do {
    const { job_ids, ticket } = await takeDue(redis, 'clean-ups', settings.sweepMs * 2);
    if (job_ids.length === 0) break;
    await forEachJob(deps, job_ids, async (job_id) => {
      const { deleted, pinned, hasHeirs } = await cleanJob(deps, job_id);
      const forHeirs = hasHeirs ? settings.sweepMs * SWEEPS_BETWEEN_LOOKS_AT_HEIRS : undefined;
      await finishCleanUp(redis, { job_id, ticket, again_in_ms: pinned ? settings.sweepMs / 2 : forHeirs });
      counts.jobs++;
      counts.deleted += deleted;
    });
  } while (hasTime());
  await abortAbandonedBlobs(deps);
  return counts;
}
