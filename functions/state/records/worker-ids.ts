// Which token a worker's id belongs to. It is in the store so that no id is free for the taking after a loss of Redis's data.
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, putJson } from '../../../shared/storage/objects.js';
import type { Store } from '../../../shared/storage/store.js';

/** All is in the key, so that a listing tells it. */
export function bindWorkerId(store: Store, workerId: string, tokenId: string): Promise<void> {
  return putJson(store, layout.workerToken(workerId, tokenId), { format: 1 });
}

export async function tokensOfWorkerId(store: Store, workerId: string): Promise<string[]> {
  const objects = await listSorted(store, layout.workerTokens(workerId));
  return objects.flatMap(({ key }) => /\/([0-9a-f]+)\.json$/.exec(key)?.[1] ?? []);
}
