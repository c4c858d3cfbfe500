// The routes through which a joined worker of the first release reaches the store.
import { afterAll, beforeAll, expect, it } from 'vitest';
import { loadSettings } from '../../../shared/config/settings.js';
import { layout } from '../../../shared/storage/layout.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { withNewToken } from '../../support/access.js';
import { startGuardedApi } from '../../support/guarded-api.js';
import { startRedis, type TestRedis } from '../../support/servers.js';

let redis: TestRedis;
let admin: Awaited<ReturnType<typeof startGuardedApi>>;
let node: Awaited<ReturnType<typeof withNewToken>>;

beforeAll(async () => {
  redis = await startRedis();
  admin = await startGuardedApi({ BATON_REDIS_URL: redis.url });
  node = await withNewToken(admin, 'node', 'worker');
});
afterAll(async () => {
  await admin?.close();
  await redis?.stop();
});

const call = (path: string, method = 'GET', body?: string) =>
  node.fetch(`/join/store${path}`, { method, body });
const textOf = async (path: string) => (await call(path)).text();

it("writes, reads, measures and lists a job's objects", async () => {
  expect((await call('')).ok).toBe(true);
  expect((await call('/object?key=jobs/a/digits', 'PUT', '0123456789')).status).toBe(204);
  expect(await textOf('/object?key=jobs/a/digits')).toBe('0123456789');
  expect(await textOf('/object?key=jobs/a/digits&start=2&end=5')).toBe('234');
  expect(JSON.parse(await textOf('/size?key=jobs/a/digits'))).toEqual({ size: 10 });
  expect(JSON.parse(await textOf('/objects?prefix=jobs/a/'))).toEqual({ key: 'jobs/a/digits', size: 10 });
  expect(JSON.parse(await textOf('/size?key=jobs/a/none'))).toEqual({ size: null });
  expect((await call('/object?key=jobs/a/none')).status).toBe(404);
});

it('reaches no token record, changes no blob, and deletes nothing', async () => {
  const [record, blob] = [layout.token(node.token_id, 'created'), layout.blob('abc')];
  await (await openStore(admin.storeUrl, loadSettings({}))).put(blob, Buffer.from('data'));
  expect(await textOf(`/object?key=${blob}`)).toBe('data');
  for (const [status, path, method] of [
    [403, `/object?key=${record}`],
    [403, `/size?key=${record}`],
    [403, `/objects?prefix=${layout.tokens}`],
    [403, `/object?key=${layout.token('0123456789ab', 'created')}`, 'PUT'],
    [403, `/object?key=${blob}`, 'PUT'],
    [422, `/object?key=jobs/../${record}`],
    [422, '/objects?prefix=jobs/../tokens/'],
    [405, '/object?key=jobs/x', 'DELETE'],
  ] as const) {
    expect((await call(path, method)).status, path).toBe(status);
  }
});
