import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { loadSettings } from '../../../shared/config/settings.js';
import { MIB } from '../../../shared/runtime/units.js';
import { listSorted, readInto, readObject } from '../../../shared/storage/objects.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { type Store, StoreAway, StoreRefused } from '../../../shared/storage/store.js';
import { startMinio, type TestMinio } from '../../support/servers.js';
import { storeContract } from '../../support/store-contract.js';
import { startProxy, type TcpProxy } from '../../support/tcp-proxy.js';
import { canHave, MINIO } from '../../support/tools.js';

const STALL_MS = 1000;
const settings = loadSettings({});
let minio: TestMinio;
let proxy: TcpProxy;
let store: Store;
let proxied: Store;
let impatient: Store;

describe.skipIf(!(await canHave(MINIO)))('the S3 store', () => {
  beforeAll(async () => {
    minio = await startMinio();
    proxy = await startProxy(minio.port);
    const env = { ...minio.env, AWS_ENDPOINT_URL: proxy.via(minio.endpoint) };
    store = await openStore(minio.url, settings, minio.env);
    proxied = await openStore(minio.url, settings, env);
    impatient = await openStore(
      minio.url,
      { ...settings, stallTimeoutMs: STALL_MS, connectTimeoutMs: STALL_MS },
      env,
    );
    await store.put('large', Buffer.alloc(32 * MIB, 7));
  });
  afterEach(() => proxy.heal());
  afterAll(() => Promise.all([proxy.stop(), minio.stop()]));

  storeContract(() => store);

  it('keeps to its prefix', async () => {
    const neighbour = await openStore(`${minio.url}-2/`, settings, minio.env);
    expect(await listSorted(neighbour, '')).toEqual([]);
  });

  it('tells a missing bucket from a missing object', async () => {
    const lost = await openStore('s3://no-such-bucket', settings, minio.env);
    for (const call of [() => lost.get('a'), () => lost.size('a'), () => lost.check()]) {
      await expect(call()).rejects.toThrow(/no-such-bucket does not exist. Create it/);
    }
  });

  it('takes wrong credentials for a refusal', async () => {
    const denied = await openStore(minio.url, settings, { ...minio.env, AWS_SECRET_ACCESS_KEY: 'wrong' });
    await expect(denied.get('large')).rejects.toBeInstanceOf(StoreRefused);
    await expect(denied.check()).rejects.toThrow(/credentials/);
  });

  it.each(['refuse', 'stall'] as const)('is away while its connections %s', async (fault) => {
    proxy[fault]();
    const calls = [
      impatient.check(),
      impatient.get('large'),
      readInto(impatient, 'large', 0, Buffer.alloc(1)),
      impatient.size('large'),
      impatient.put('late', Buffer.from('x')),
      listSorted(impatient, 'a/'),
    ];
    await Promise.all(calls.map((call) => expect(call).rejects.toBeInstanceOf(StoreAway)));
  });

  it.each(['cut', 'stall'] as const)('fails a download that is %s midway', async (fault) => {
    const download = await impatient.get('large');
    proxy[fault]();
    await expect(buffer(download)).rejects.toBeInstanceOf(StoreAway);
  });

  it('waits for a reader that is merely slow', async () => {
    let bytes = 0;
    for await (const chunk of await impatient.get('large')) {
      if (bytes === 0) await sleep(1.5 * STALL_MS);
      bytes += chunk.length;
    }
    expect(bytes).toBe(32 * MIB);
  });

  it('sends a part again when its connection is cut', async () => {
    const bytes = randomBytes(26 * MIB);
    async function* body() {
      for (let at = 0; at < bytes.length; at += MIB) {
        if (at === 20 * MIB) proxy.cut();
        yield bytes.subarray(at, at + MIB);
        await sleep(1);
      }
    }
    await proxied.put('interrupted', Readable.from(body(), { objectMode: false }));
    expect((await readObject(store, 'interrupted')).equals(bytes)).toBe(true);
  });
});
