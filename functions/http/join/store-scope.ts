import { z } from 'zod';
import { checkKey, checkPrefix } from '../../../shared/storage/keys.js';
import { layout } from '../../../shared/storage/layout.js';
import { ObjectMissing, StoreRefused } from '../../../shared/storage/store.js';
import { ApiError, quoted } from '../../api-error.js';
import { textParameter } from '../requests/query.js';

const WRITABLE = [layout.jobData, layout.records];
const READABLE = [...WRITABLE, layout.blobs, layout.identities];

export const keyQuery = z.object({ key: textParameter });

/** Runs a joined worker's call on a key or prefix that workers have a use for. Token records are not among those. */
export async function inWorkersScope<T>(
  use: 'read' | 'write' | 'list',
  key: string,
  call: () => Promise<T>,
): Promise<T> {
  if (!(use === 'write' ? WRITABLE : READABLE).some((prefix) => key.startsWith(prefix)))
    throw new ApiError(403, 'forbidden', `A joined worker may not ${use} ${quoted(key)}.`);
  try {
    (use === 'list' ? checkPrefix : checkKey)(key);
    return await call();
  } catch (error) {
    if (error instanceof ObjectMissing) throw new ApiError(404, 'object_missing', error.message);
    // Not a 503, which the worker would take for an outage and wait out.
    if (error instanceof StoreRefused) throw new ApiError(422, 'store_refused', error.message);
    throw error;
  }
}
