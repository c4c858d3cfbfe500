import { randomBytes } from 'node:crypto';
import { PassThrough, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { MIB } from '../../shared/runtime/units.js';
import { listSorted, readInto, readObject } from '../../shared/storage/objects.js';
import { ObjectMissing, type PartialUpload, type Store, StoreRefused } from '../../shared/storage/store.js';

const patiently = { timeout: 30_000 };

export async function partialUploads(store: Store, prefix: string) {
  const uploads: PartialUpload[] = [];
  for await (const upload of store.listPartial(prefix)) uploads.push(upload);
  return uploads;
}

/** What every back end must do. The tests share the store, and keep to keys below `root`. */
export function storeContract(storeOf: () => Store, root = 'contract/') {
  const keysBelow = async (prefix: string) => (await listSorted(storeOf(), prefix)).map(({ key }) => key);

  it.each([0, 1, 8 * MIB, 16 * MIB + 1])(
    'keeps %i bytes, from a buffer, a list or a stream',
    async (size) => {
      const store = storeOf();
      const bytes = randomBytes(size);
      await store.put(`${root}whole/buffer`, bytes);
      await store.put(`${root}whole/stream`, Readable.from([bytes.subarray(0, 777), bytes.subarray(777)]));
      await store.put(`${root}whole/list`, [bytes.subarray(0, 777), Buffer.alloc(0), bytes.subarray(777)], {
        readerVerifies: true,
      });
      for (const key of ['buffer', 'stream', 'list'].map((name) => `${root}whole/${name}`)) {
        expect(await store.size(key)).toBe(size);
        expect((await readObject(store, key)).equals(bytes)).toBe(true);
      }
      const room = Buffer.alloc(size + 1);
      expect(await readInto(store, `${root}whole/list`, 0, room)).toBe(size);
      expect(room.subarray(0, size).equals(bytes)).toBe(true);
    },
  );

  it.each([
    [2, 5, '234'],
    [8, 99, '89'],
    [4, 4, ''],
    [10, 12, ''],
  ])('reads the range from %i to %i', async (start, end, text) => {
    await storeOf().put(`${root}digits`, Buffer.from('0123456789'));
    expect(String(await buffer(await storeOf().get(`${root}digits`, { range: { start, end } })))).toBe(text);
    const room = Buffer.alloc(end - start + 2, '-');
    expect(await readInto(storeOf(), `${root}digits`, start, room.subarray(1, -1))).toBe(text.length);
    expect(String(room)).toBe(`-${text}`.padEnd(room.length, '-'));
  });

  it('says that an object is missing, also where its key is a prefix of others', async () => {
    await storeOf().put(`${root}missing/child`, Buffer.from('x'));
    for (const key of [`${root}nothing`, `${root}missing`]) {
      await expect(storeOf().get(key)).rejects.toBeInstanceOf(ObjectMissing);
      await expect(readInto(storeOf(), key, 0, Buffer.alloc(1))).rejects.toBeInstanceOf(ObjectMissing);
      expect(await storeOf().size(key)).toBeNull();
    }
  });

  it('lists all that is below a prefix and deletes only what is named', async () => {
    const store = storeOf();
    for (const name of ['a/1', 'a/b/2', 'ab/3']) await store.put(`${root}list/${name}`, Buffer.from(name));
    expect(await listSorted(store, `${root}list/a/`)).toEqual([
      { key: `${root}list/a/1`, size: 3 },
      { key: `${root}list/a/b/2`, size: 5 },
    ]);
    await store.delete([]);
    await store.delete([`${root}list/a/b/2`, `${root}list/never`]);
    expect(await keysBelow(`${root}list/`)).toEqual([`${root}list/a/1`, `${root}list/ab/3`]);
    expect(await keysBelow(`${root}empty/`)).toEqual([]);
  });

  it.each(['../out', 'a/../../out', '/absolute', 'a//b', ''])('refuses the key %j', async (key) => {
    const store = storeOf();
    await expect(store.put(key, Buffer.from('x'))).rejects.toBeInstanceOf(StoreRefused);
    await expect(store.get(key)).rejects.toBeInstanceOf(StoreRefused);
    await expect(store.delete([key])).rejects.toBeInstanceOf(StoreRefused);
  });

  it.each([10, 9 * MIB])('stores nothing of a body that fails after %i bytes', async (size) => {
    const failure = new Error('the source broke');
    async function* body() {
      yield Buffer.alloc(size);
      throw failure;
    }
    await expect(storeOf().put(`${root}broken/object`, Readable.from(body()))).rejects.toBe(failure);
    expect(await keysBelow(`${root}broken/`)).toEqual([]);
    await expect.poll(() => partialUploads(storeOf(), `${root}broken/`), patiently).toEqual([]);
  });

  it('hides an unfinished put, lists it as partial, and can abort it', async () => {
    const store = storeOf();
    const body = new PassThrough();
    body.write(Buffer.alloc(9 * MIB));
    const outcome = store.put(`${root}partial/deep/object`, body).catch((error) => error);
    await expect.poll(() => partialUploads(store, `${root}partial/`), patiently).toHaveLength(1);
    const [upload] = (await partialUploads(store, `${root}partial/`)) as [PartialUpload];
    expect(upload.key).toBe(`${root}partial/deep/object`);
    expect(Math.abs(Date.now() - upload.startedAt.getTime())).toBeLessThan(120_000);
    expect(await partialUploads(store, `${root}other/`)).toEqual([]);
    expect(await keysBelow(`${root}partial/`)).toEqual([]);

    await store.abortPartial(upload);
    await store.abortPartial(upload);
    body.end();
    expect(await outcome).toBeInstanceOf(Error);
    expect(await partialUploads(store, `${root}partial/`)).toEqual([]);
    expect(await store.size(upload.key)).toBeNull();
  });

  it("ends a put and a get with the signal's reason", async () => {
    const store = storeOf();
    await store.put(`${root}aborted/old`, Buffer.alloc(4 * MIB));
    const controller = new AbortController();
    const { signal } = controller;
    const reason = new Error('enough');
    const put = store.put(`${root}aborted/new`, new PassThrough(), { signal }).catch((error) => error);
    const download = await store.get(`${root}aborted/old`, { signal });
    controller.abort(reason);
    expect(await put).toBe(reason);
    await expect(buffer(download)).rejects.toBe(reason);
    expect(await store.size(`${root}aborted/new`)).toBeNull();
  });

  it('takes puts while deletes empty the same folder', async () => {
    const store = storeOf();
    const churn = async (name: string) => {
      for (let round = 0; round < 15; round++) {
        await store.put(`${root}churn/deep/${name}`, Buffer.from(name));
        expect(await store.size(`${root}churn/deep/${name}`)).toBe(1);
        await store.delete([`${root}churn/deep/${name}`]);
      }
    };
    await Promise.all(['a', 'b', 'c'].map(churn));
  });

  it('passes its check', async () => {
    await expect(storeOf().check()).resolves.toBeUndefined();
  });
}
