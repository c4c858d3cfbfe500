import { mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { beforeAll, describe, expect, it } from 'vitest';
import { loadSettings } from '../../../shared/config/settings.js';
import { listSorted } from '../../../shared/storage/objects.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { type Store, StoreAway, StoreRefused } from '../../../shared/storage/store.js';
import { storeContract } from '../../support/store-contract.js';
import { tempFolder } from '../../support/temp-folder.js';

const open = (folder: string) => openStore(pathToFileURL(folder).href, loadSettings({}));

describe('the directory store', () => {
  let shared: Store;
  beforeAll(async () => {
    shared = await open(join(tempFolder(), 'not yet made'));
  });
  storeContract(() => shared);

  it('leaves no empty folders behind', async () => {
    const root = tempFolder();
    const store = await open(root);
    await store.put('a/b/c/d', Buffer.from('x'));
    await store.delete(['a/b/c/d']);
    expect(readdirSync(root)).toEqual(['.partial']);
  });

  it.each(['gone', 'an empty mount point'])('is away, not empty, while its folder is %s', async (state) => {
    const root = join(tempFolder(), 'store');
    const store = await open(root);
    await store.put('a/b', Buffer.from('x'));
    renameSync(root, `${root}-away`);
    if (state !== 'gone') mkdirSync(root);
    await expect(store.get('a/b')).rejects.toBeInstanceOf(StoreAway);
    await expect(store.size('a/b')).rejects.toBeInstanceOf(StoreAway);
    await expect(listSorted(store, 'a/')).rejects.toBeInstanceOf(StoreAway);
    await expect(store.put('a/c', Buffer.from('x'))).rejects.toBeInstanceOf(StoreAway);
    await expect(store.check()).rejects.toThrow(/is its volume mounted/);
    rmSync(root, { recursive: true, force: true });
    renameSync(`${root}-away`, root);
    expect(await listSorted(store, '')).toEqual([{ key: 'a/b', size: 1 }]);
  });

  it('refuses a put that can never work', async () => {
    await shared.put('file', Buffer.from('x'));
    await expect(shared.put('file/below', Buffer.from('x'))).rejects.toBeInstanceOf(StoreRefused);
  });
});
