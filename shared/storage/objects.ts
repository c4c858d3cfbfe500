import type { ObjectAccess, Store, StoredObject } from './store.js';

/** A small object, whole. */
export async function readObject(store: ObjectAccess, key: string, signal?: AbortSignal): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of await store.get(key, { signal })) chunks.push(chunk);
  return Buffer.concat(chunks);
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

export function totalSize(objects: StoredObject[]): number {
  return objects.reduce((sum, { size }) => sum + size, 0);
}
