import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import { decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import { RESULT_FORMAT, StoredResult } from '../../../shared/contracts/stored-result.js';
import { readObject } from '../../../shared/storage/objects.js';
import type { Store } from '../../../shared/storage/store.js';

export async function readResult(
  store: Store,
  job: Pick<JobSnapshot, 'result' | 'result_key'>,
): Promise<unknown> {
  if (!job.result_key) return JSON.parse(job.result ?? 'null');
  const bytes = await readObject(store, job.result_key);
  return decodeStoredJson(StoredResult, RESULT_FORMAT, job.result_key, bytes).result;
}
