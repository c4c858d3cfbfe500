import { withinTime } from '../../shared/runtime/waiting.js';
import type { Store } from '../../shared/storage/store.js';

/** The store as the API uses it: a client is waiting, so a call that gets no answer in time is an outage. */
export function promptStore(store: Store, timeoutMs: number): Store {
  const promptly = <T>(call: Promise<T>): Promise<T> =>
    withinTime(call, timeoutMs, 'The store does not answer');
  return {
    // An upload takes as long as its client does.
    put: (key, body, options) =>
      Buffer.isBuffer(body) ? promptly(store.put(key, body, options)) : store.put(key, body, options),
    get(key, options) {
      const opening = store.get(key, options);
      return promptly(opening).catch((error) => {
        opening.then(
          (late) => late.destroy(),
          () => {},
        );
        throw error;
      });
    },
    size: (key) => promptly(store.size(key)),
    list: (prefix) => ({
      [Symbol.asyncIterator]() {
        const objects = store.list(prefix)[Symbol.asyncIterator]();
        return { next: () => promptly(objects.next()) };
      },
    }),
    delete: (keys) => store.delete(keys),
    listPartial: (prefix) => store.listPartial(prefix),
    abortPartial: (upload) => store.abortPartial(upload),
    check: () => promptly(store.check()),
    close: () => store.close(),
  };
}
