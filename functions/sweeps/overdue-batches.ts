import pLimit from 'p-limit';
import { jobIdOf } from '../../shared/contracts/ids.js';
import { layout } from '../../shared/storage/layout.js';
import { ObjectMissing, StoreRefused } from '../../shared/storage/store.js';
import { finishBatch, type NewJob } from '../changes/admission.js';
import type { Deps } from '../deps.js';
import { listBundleKeys } from '../state/records/bundles.js';
import { readSubmission } from '../state/records/job-records.js';
import { advanceBatch } from '../state/submissions/advance-batch.js';
import { decodeBatchSecrets } from '../state/submissions/batch-secrets.js';
import { takeOverdueBatch } from '../state/submissions/take-overdue-batch.js';

async function readBatch({ store }: Deps, jobIds: string[], encodedSecrets?: string): Promise<NewJob[]> {
  const secrets = decodeBatchSecrets(encodedSecrets);
  const jobs = await pLimit(16).map(jobIds, async (jobId, index) => {
    try {
      return [{ submission: await readSubmission(store, jobId), secrets: secrets.get(index) }];
    } catch (error) {
      // It was entered before the handler died, and has been purged since.
      if (error instanceof ObjectMissing) return [];
      throw error;
    }
  });
  return jobs.flat();
}

/** Finishes or removes the batches whose handler died while submitting them. */
export async function resolveOverdueBatches(deps: Deps): Promise<number> {
  for (let resolved = 0; ; resolved++) {
    const { batch } = await takeOverdueBatch(deps.redis, {});
    if (!batch) return resolved;
    const jobIds = Array.from({ length: batch.jobs }, (_, index) => jobIdOf(batch.request_id, index));
    // Redis may have lost the seal of a batch that the store shows was accepted.
    if (batch.stage === 'sealed' || (await deps.store.size(layout.batch(batch.request_id))) !== null) {
      try {
        await finishBatch(deps, batch.request_id, await readBatch(deps, jobIds, batch.secrets));
      } catch (error) {
        if (!(error instanceof StoreRefused)) throw error;
        // It falls due again, and must not hold up the clean-up that would make room for it.
        deps.log.warn({ cause: error.message }, 'a batch cannot be finished yet');
        return resolved;
      }
    } else {
      const bundleKeys = await listBundleKeys(deps.store, batch.request_id);
      await deps.store.delete([...bundleKeys, ...jobIds.map(layout.submission)]);
      await advanceBatch(deps.redis, { ...batch, step: 'close' });
    }
  }
}
