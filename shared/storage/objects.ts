import type { ObjectAccess, Store, StoredObject } from './store.js';

/** A small object, whole. */
export async function readObject(store: ObjectAccess, key: string, signal?: AbortSignal): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of await store.get(key, { signal })) chunks.push(chunk);
  return Buffer.concat(chunks);
}

/**
 * Fills a buffer with an object's bytes from `start` on, and gives their number, which is less at the object's end.
 * Nothing writes to the buffer once this has settled.
 */
export async function readInto(
  store: ObjectAccess,
  key: string,
  start: number,
  into: Buffer,
  signal?: AbortSignal,
): Promise<number> {
  const range = { start, end: start + into.length };
  let filled = 0;
  for await (const chunk of await store.get(key, { range, into, signal })) {
    const isInPlace = chunk.buffer === into.buffer && chunk.byteOffset === into.byteOffset + filled;
    filled += isInPlace ? chunk.length : chunk.copy(into, filled);
  }
  return filled;
}

export async function putJson(
  store: ObjectAccess,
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

export interface Folder {
  name: string;
  objects: StoredObject[];
}

/** The folders right below a prefix, one at a time. */
export async function* listFolders(store: Store, prefix: string): AsyncGenerator<Folder> {
  let folder: Folder | undefined;
  for await (const object of store.list(prefix)) {
    const [name = ''] = object.key.slice(prefix.length).split('/');
    if (folder?.name !== name) {
      if (folder) yield folder;
      folder = { name, objects: [] };
    }
    folder.objects.push(object);
  }
  if (folder) yield folder;
}

export function totalSize(objects: { size: number }[]): number {
  return objects.reduce((sum, { size }) => sum + size, 0);
}
