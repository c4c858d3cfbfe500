import { withinTime } from '../runtime/waiting.js';
import { layout } from './layout.js';
import { readObject } from './objects.js';
import { ObjectMissing, type Store, StoreAway, StoreRefused } from './store.js';

/** Throws, with the cause, unless the store can be read and is the one with this id, if one is known. */
export async function checkStoreIs(
  store: Store,
  storeId: string | undefined,
  timeoutMs: number,
): Promise<void> {
  if (!storeId) return store.check();
  const key = layout.identity(storeId);
  const unwanted = new AbortController();
  try {
    await withinTime(
      readObject(store, key, unwanted.signal),
      timeoutMs,
      'the store does not answer',
      StoreAway,
    );
  } catch (error) {
    unwanted.abort();
    if (!(error instanceof ObjectMissing)) throw error;
    throw new StoreRefused(
      `its store is not the control plane's, which holds ${key}. Check BATON_STORE_URL on both, and that its volume is mounted.`,
    );
  }
}
