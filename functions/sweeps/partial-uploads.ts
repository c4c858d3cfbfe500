import type { JobSnapshot } from '../../shared/contracts/job-state.js';
import { hasEnded } from '../../shared/contracts/states.js';
import { layout } from '../../shared/storage/layout.js';
import { type PartialUpload, type StoredObject, StoreRefused } from '../../shared/storage/store.js';
import type { Deps } from '../deps.js';
import { readCleanUpFacts } from '../state/upkeep/read-clean-up-facts.js';
import { isGarbage } from './garbage.js';

// No record says that a blob's upload was given up, so only one far older than any live upload counts as such.
const ABANDONED_AFTER_MS = 7 * 86_400_000;

/** Many buckets' policies leave out multipart uploads. "baton doctor" says so, and all else is still deleted. */
async function unlessRefused({ log }: Deps, abort: () => Promise<void>): Promise<void> {
  try {
    await abort();
  } catch (error) {
    if (!(error instanceof StoreRefused)) throw error;
    log.debug({ cause: error.message }, 'unfinished uploads cannot be removed');
  }
}

function isLeftOver(job: JobSnapshot, { key }: PartialUpload): boolean {
  // A dataset that is still on its way to a job that has ended would only be refused.
  const isLate = hasEnded(job.state) && key.startsWith(layout.uploadsOf(job.job_id));
  // A checkpoint needs only whole objects.
  return isLate || isGarbage(job, key, new Set());
}

/**
 * Whether an attempt may have ended during an upload. The next attempt can begin before the clean-up of that one, so
 * this also holds for a running job, until its new attempt has a checkpoint.
 */
function mayHaveBeenCutOff({ state, hold, attempts, checkpoints, epoch }: JobSnapshot): boolean {
  if (hold === 'active') return attempts.length > 1 && checkpoints[0]?.epoch !== epoch;
  return state !== 'COMPLETED' || attempts.length > 1;
}

/** Aborts the uploads that a job's attempts will never finish. `job` is undefined if it was purged. */
export function abortUploadsOf(
  deps: Deps,
  jobId: string,
  job: JobSnapshot | undefined,
  garbage: Pick<StoredObject, 'key'>[],
): Promise<void> {
  const { redis, store } = deps;
  // Each upload that a joined worker has begun leaves a marker among the parts until it ends.
  const hasMarker = garbage.some(({ key }) => key.split('/')[2] === 'parts');
  const mayScanBucket = !job || hasMarker || mayHaveBeenCutOff(job);
  return unlessRefused(deps, async () => {
    for await (const upload of store.listPartial(layout.dataOf(jobId), { mayScanBucket })) {
      // Read after the listing, so that the state accounts for the upload.
      const facts = await readCleanUpFacts(redis, jobId);
      if (facts.status === 'purged' || (facts.status === 'done' && isLeftOver(facts.job, upload)))
        await store.abortPartial(upload);
    }
  });
}

export function abortAbandonedBlobs(deps: Deps): Promise<void> {
  return unlessRefused(deps, async () => {
    // MinIO, which would need the scan, drops them by itself far sooner.
    for await (const upload of deps.store.listPartial(layout.blobs, { mayScanBucket: false })) {
      if (Date.now() - upload.startedAt.getTime() > ABANDONED_AFTER_MS) await deps.store.abortPartial(upload);
    }
  });
}
