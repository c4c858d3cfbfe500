import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, beforeAll, beforeEach, expect, test as plainTest } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { announceStore } from '../../../functions/state/records/store-identity.js';
import { readStoreId } from '../../../functions/state/store/read-store-id.js';
import { cleanJob } from '../../../functions/sweeps/clean-job.js';
import { cleanUp } from '../../../functions/sweeps/clean-up.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import { checkStoreIs } from '../../../shared/storage/identity.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted } from '../../../shared/storage/objects.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { StoreFull } from '../../../shared/storage/store.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { startMinio, type TestMinio } from '../../support/servers.js';
import { checkpointNumbered, SimulatedWorker } from '../../support/simulated-worker.js';
import { canHave, MINIO } from '../../support/tools.js';

let rig: HandlerRig;
let minio: TestMinio;
let requests: string[] = [];
let refusal: { of: RegExp; status: number; code: string } | undefined;
let serverName: string;

/** Stands before MinIO, notes each request, and gives the refusal. */
const front = createServer((incoming, response) => {
  const { method, url: path, headers } = incoming;
  const line = `${method} ${decodeURIComponent(path ?? '')}`;
  requests.push(line);
  if (refusal?.of.test(line)) {
    incoming.resume();
    return void response.writeHead(refusal.status).end(`<Error><Code>${refusal.code}</Code></Error>`);
  }
  const upstream = request({ host: '127.0.0.1', port: minio.port, method, path, headers }, (reply) =>
    reply.pipe(response.writeHead(reply.statusCode ?? 502, { ...reply.headers, server: serverName })),
  );
  incoming.pipe(upstream.on('error', () => response.destroy()));
});

const hasMinio = await canHave(MINIO);
const test = plainTest.runIf(hasMinio);

beforeAll(async () => {
  if (!hasMinio) return;
  [rig, minio] = await Promise.all([startHandlerRig(), startMinio()]);
  await once(front.listen(0, '127.0.0.1'), 'listening');
});
beforeEach(async () => {
  await rig.reset();
  [requests, refusal, serverName] = [[], undefined, 'MinIO'];
  const AWS_ENDPOINT_URL = `http://127.0.0.1:${(front.address() as AddressInfo).port}`;
  const url = `${minio.url}/${randomToken()}`;
  rig.deps.store = await openStore(url, rig.deps.settings, { ...minio.env, AWS_ENDPOINT_URL });
});
afterAll(() => Promise.all([rig?.stop(), minio?.stop(), front.close().closeAllConnections()]));

const bucketListings = () =>
  requests.filter((line) => /[?&]uploads/.test(line) && !/prefix=store/.test(line));

async function purgedJobWithData() {
  const id = await rig.submit();
  await rig.deps.store.put(layout.logSegment(id, 0, 1), Buffer.from('baton-log 1\no hello\n'));
  await rig.call('DELETE /jobs/{id}', { id });
  await rig.call('POST /jobs/{id}/purge', { id });
  return id;
}

test("clean-up after a checkpoint does not list the whole bucket's uploads", async () => {
  const id = await rig.submit();
  const worker = await new SimulatedWorker(rig.redis, 'w').join(rig.deps.notices);
  await dispatch({}, rig.deps);
  const [attempt] = await worker.takeAssignments();
  await worker.commit(attempt, checkpointNumbered(attempt, 1));
  await cleanJob(rig.deps, id);
  await cleanUp(rig.deps);
  worker.disconnect();
  expect(bucketListings()).toEqual([]);
});

test.each([
  ['AmazonS3', 0],
  ['MinIO', 1],
])('after a purge, %s is asked for them %i times', async (name, times) => {
  serverName = name;
  await purgedJobWithData();
  await cleanUp(rig.deps);
  expect(bucketListings()).toHaveLength(times);
});

test('a refusal to list uploads stops no deletion', async () => {
  refusal = { of: /^GET .*[?&]uploads/, status: 403, code: 'AccessDenied' };
  const id = await purgedJobWithData();
  expect(await cleanUp(rig.deps)).toMatchObject({ jobs: 1 });
  expect(await listSorted(rig.deps.store, layout.dataOf(id))).toEqual([]);
});

test.each([
  [507, 'XMinioStorageFull'],
  [400, 'XMinioAdminBucketQuotaExceeded'],
  [403, 'QuotaExceeded'],
])(
  'after %i %s the store counts as full until a write fits, and probes write seldom',
  async (status, code) => {
    const { store } = rig.deps;
    const writes = () => requests.filter((line) => line.startsWith('PUT')).length;
    for (const _ of [1, 2, 3]) expect((await rig.call('GET /ready')).status).toBe(200);
    expect(writes()).toBe(1);

    refusal = { of: /^PUT/, status, code };
    await expect(rig.submit()).rejects.toBeInstanceOf(StoreFull);
    await expect(rig.call('GET /ready')).rejects.toThrow(/^The store is full/);
    expect((await rig.call('GET /ready', { query: { writes: false } })).status).toBe(200);

    refusal = undefined;
    await store.put('fits', Buffer.from('x'));
    expect((await rig.call('GET /ready')).status).toBe(200);
  },
);

test('another prefix of the right bucket is told from the store', async () => {
  await announceStore(rig.deps);
  const { store_id } = await readStoreId(rig.redis, {});
  await checkStoreIs(rig.deps.store, store_id, 60_000);
  const other = await openStore(`${minio.url}-mistyped`, rig.deps.settings, minio.env);
  await expect(checkStoreIs(other, store_id, 60_000)).rejects.toThrow(/not the control plane's/);
});
