import type { ResumeSource } from '../../../shared/contracts/submission.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, putJson } from '../../../shared/storage/objects.js';
import type { Store } from '../../../shared/storage/store.js';

/** A job that was submitted with `resume_from`, as the job that it starts from knows it. */
export interface Heir {
  key: string;
  checkpointId: string;
  jobId: string;
  submittedAt: number;
}

const HEIR_KEY = /\/([\da-f-]+)\.([\da-z]+)\.(\d+)\.json$/;

/** All is in the key, so that a listing tells it. */
export function recordHeir(store: Store, source: ResumeSource, heirId: string): Promise<void> {
  return putJson(store, layout.heir(source.job_id, source.checkpoint_id, heirId, Date.now()), { format: 1 });
}

export async function listHeirs(store: Store, sourceId: string): Promise<Heir[]> {
  return (await listSorted(store, layout.heirsOf(sourceId))).flatMap(({ key }) => {
    const [, checkpointId, jobId, at] = HEIR_KEY.exec(key) ?? [];
    return checkpointId && jobId ? [{ key, checkpointId, jobId, submittedAt: Number(at) }] : [];
  });
}
