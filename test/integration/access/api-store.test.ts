import { PassThrough } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { JoinLink } from '../../../shared/client/join-link.js';
import { loadSettings } from '../../../shared/config/settings.js';
import { MIB } from '../../../shared/runtime/units.js';
import { ApiStore } from '../../../shared/storage/api-store.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, readObject } from '../../../shared/storage/objects.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { type Store, StoreAway, StoreRefused } from '../../../shared/storage/store.js';
import { startGuardedApi, withNewToken } from '../../support/access.js';
import { startRedis, type TestRedis } from '../../support/servers.js';
import { partialUploads, storeContract } from '../../support/store-contract.js';
import { startProxy } from '../../support/tcp-proxy.js';
import { until } from '../../support/until.js';

const settings = loadSettings({});
let redis: TestRedis;
let admin: Awaited<ReturnType<typeof startGuardedApi>>;
let node: Awaited<ReturnType<typeof withNewToken>>;
let joined: ApiStore;
let direct: Store;

beforeAll(async () => {
  redis = await startRedis();
  admin = await startGuardedApi({ BATON_REDIS_URL: redis.url });
  node = await withNewToken(admin, 'node', 'worker');
  joined = new ApiStore(new JoinLink(admin.url, node.token, settings));
  direct = await openStore(admin.storeUrl, settings);
});
afterAll(async () => {
  await admin?.close();
  await redis?.stop();
});

describe('the store through the API', () => {
  // As in a cluster: the worker reads and writes, and the control plane deletes.
  const both = (): Store => ({
    put: (...args) => joined.put(...args),
    get: (...args) => joined.get(...args),
    size: (key) => joined.size(key),
    list: (prefix) => joined.list(prefix),
    check: () => joined.check(),
    close: () => joined.close(),
    delete: (keys) => direct.delete(keys),
    listPartial: (prefix) => direct.listPartial(prefix),
    abortPartial: (upload) => direct.abortPartial(upload),
  });
  storeContract(both, 'jobs/contract/');
});

describe("a worker's token", () => {
  it('reaches no token record, changes no blob, and deletes nothing', async () => {
    const record = layout.token(node.token_id, 'created');
    await direct.put(layout.blob('abc'), Buffer.from('data'));
    expect(String(await readObject(joined, layout.blob('abc')))).toBe('data');
    for (const call of [
      () => joined.get(record),
      () => joined.size(record),
      () => joined.put(layout.token('0123456789ab', 'created'), Buffer.from('{}')),
      () => listSorted(joined, layout.tokens),
      () => listSorted(joined, ''),
      () => joined.put(layout.blob('abc'), Buffer.from('other')),
      () => joined.delete([layout.blob('abc')]),
    ]) {
      await expect(call(), String(call)).rejects.toBeInstanceOf(StoreRefused);
    }
    for (const path of [`object?key=jobs/../${record}`, 'objects?prefix=jobs/../tokens/'])
      expect((await node.fetch(`/join/store/${path}`)).status).toBe(422);
    expect((await node.fetch('/join/store/object?key=jobs/x', { method: 'DELETE' })).status).toBe(405);
  });
});

describe('over a bad link', () => {
  async function throughProxy(network: Partial<typeof settings> = {}) {
    const proxy = await startProxy(Number(new URL(admin.url).port));
    onTestFinished(proxy.stop);
    await direct.put('jobs/link/large', Buffer.alloc(32 * MIB));
    return {
      proxy,
      store: new ApiStore(new JoinLink(proxy.via(admin.url), node.token, { ...settings, ...network })),
    };
  }

  it('takes a broken transfer for an outage, and keeps nothing of it', async () => {
    const { proxy, store } = await throughProxy();
    const body = new PassThrough();
    body.write('begun');
    const put = store.put('jobs/link/cut', body).catch((error) => error);
    await until(async () => (await partialUploads(direct, 'jobs/link/')).length, 'the upload to begin');
    const download = await store.get('jobs/link/large');
    proxy.refuse();
    expect(await put).toBeInstanceOf(StoreAway);
    await expect(buffer(download)).rejects.toBeInstanceOf(StoreAway);
    await expect(store.size('jobs/link/large')).rejects.toBeInstanceOf(StoreAway);
    await until(async () => (await partialUploads(direct, 'jobs/link/')).length === 0, 'the upload to go');
    expect(await direct.size('jobs/link/cut')).toBeNull();
  });

  it('gives up on a stall, but not on a slow reader', async () => {
    const { proxy, store } = await throughProxy({ stallTimeoutMs: 1500, connectTimeoutMs: 1500 });
    const [slow, stalled] = [await store.get('jobs/link/large'), await store.get('jobs/link/large')];
    // The length of this pause is what is tested.
    await sleep(1800);
    expect((await buffer(slow)).length).toBe(32 * MIB);
    proxy.stall();
    const calls = [
      buffer(stalled),
      store.check(),
      store.put('jobs/link/late', Buffer.from('x')),
      listSorted(store, 'jobs/'),
    ];
    await Promise.all(calls.map((call) => expect(call).rejects.toBeInstanceOf(StoreAway)));
  });
});
