import { z } from 'zod';
import type { JobSnapshot } from '../../../shared/contracts/job-state.js';
import { decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import { putJson, readObject } from '../../../shared/storage/objects.js';
import type { Store } from '../../../shared/storage/store.js';

const RESULT_FORMAT = 1;
const StoredResult = z.object({ format: z.literal(RESULT_FORMAT), result: z.unknown() });

/** For a result that is too large to keep in Redis. */
export function storeResult(store: Store, key: string, result: unknown, signal: AbortSignal): Promise<void> {
  return putJson(store, key, { format: RESULT_FORMAT, result }, signal);
}

export async function readResult(store: Store, job: JobSnapshot): Promise<unknown> {
  if (!job.result_key) return JSON.parse(job.result ?? 'null');
  const bytes = await readObject(store, job.result_key);
  return decodeStoredJson(StoredResult, RESULT_FORMAT, job.result_key, bytes).result;
}
