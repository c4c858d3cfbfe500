import { randomToken } from '../../../shared/contracts/ids.js';
import type { Logger } from '../../../shared/runtime/logger.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, putJson } from '../../../shared/storage/objects.js';
import { StoreRefused } from '../../../shared/storage/store.js';
import { readStoreId } from '../store/read-store-id.js';
import { saveStoreId } from '../store/save-store-id.js';
import type { Backends } from './job-records.js';

// Machines reach one store under different URLs, so it is known by a marker in it, which Redis names.

const MARKER_KEY = /\/([0-9a-f]+)\.json$/;

/**
 * For the control plane: tells workers which store it uses, and returns the ids of that store's markers. Two that mark
 * a new store at once leave two good markers.
 */
export async function announceStore({ redis, store, log }: Backends & { log: Logger }): Promise<string[]> {
  const { store_id: announced } = await readStoreId(redis, {});
  const ids = (await listSorted(store, layout.identities)).flatMap(
    ({ key }) => MARKER_KEY.exec(key)?.[1] ?? [],
  );
  if (announced && ids.includes(announced)) return ids;
  if (announced)
    log.warn(
      'Redis was last used with another store; check BATON_STORE_URL on every control plane. If this store is the right one and jobs are missing, restart Redis to have it rebuilt',
    );
  const [store_id = randomToken()] = ids;
  try {
    if (ids.length === 0) await putJson(store, layout.identity(store_id), { format: 1 });
  } catch (error) {
    // A full store must still be served. The next sweep tries again.
    if (error instanceof StoreRefused) return [];
    throw error;
  }
  await saveStoreId(redis, { store_id });
  return ids.length > 0 ? ids : [store_id];
}
