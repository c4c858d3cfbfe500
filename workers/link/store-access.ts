import type { ControlLink } from '../../shared/protocol/control-link.js';
import type { Task } from '../../shared/protocol/task.js';
import { checkStoreIs, checkStoreNow } from '../../shared/storage/identity.js';
import type { ObjectAccess, Store } from '../../shared/storage/store.js';

/** How a worker reaches the store. */
export interface StoreAccess {
  objectsFor(task: Task): ObjectAccess;
  /** Throws, with the cause, unless the control plane's store can be read this way. On S3 it may repeat a success that is minutes old, if no request has failed since. */
  check(pass: string): Promise<void>;
  /**
   * Checks the store before an attempt. Only a joined worker with the store's URL needs it: it gets the job's request
   * through the API, which proves nothing about its own store.
   */
  checkForAttempt?(): Promise<void>;
  close(): void;
}

/** For a worker that has the store's URL. */
export function ownStore(
  store: Store,
  link: ControlLink,
  { timeoutMs, isJoined }: { timeoutMs: number; isJoined: boolean },
): StoreAccess {
  let storeId: string | undefined;
  return {
    objectsFor: () => store,
    async check(pass) {
      // While Redis is away or empty, what it said last still holds.
      storeId = (await link.storeId({ pass }).catch(() => undefined))?.store_id ?? storeId;
      await checkStoreIs(store, storeId, timeoutMs);
    },
    ...(isJoined && { checkForAttempt: () => checkStoreNow(store, storeId, timeoutMs) }),
    close: () => store.close(),
  };
}

/** For a worker that reaches only what each attempt is granted. */
export function grantedStore(objectsFor: StoreAccess['objectsFor'], link: ControlLink): StoreAccess {
  return { objectsFor, check: async (pass) => void (await link.checkStore({ pass })), close() {} };
}
