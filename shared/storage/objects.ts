import type { Store, StoredObject } from './store.js';

/** A small object, whole. */
export async function readObject(store: Store, key: string, signal?: AbortSignal): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of await store.get(key, { signal })) chunks.push(chunk);
  return Buffer.concat(chunks);
}

export async function putJson(
  store: Store,
  key: string,
  value: unknown,
  signal?: AbortSignal,
): Promise<void> {
  await store.put(key, Buffer.from(JSON.stringify(value)), { signal });
}

/** The objects below a prefix, sorted by key. */
export async function listSorted(store: Store, prefix: string): Promise<StoredObject[]> {
  const objects: StoredObject[] = [];
  for await (const object of store.list(prefix)) objects.push(object);
  return objects.sort((a, b) => (a.key < b.key ? -1 : 1));
}
