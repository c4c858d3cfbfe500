import { createHash } from 'node:crypto';
import { request } from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { loadSettings } from '../../../shared/config/settings.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { errorOf } from '../../support/api.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { Gate } from '../../support/scripts.js';
import { until } from '../../support/until.js';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ env: { BATON_MAX_DATASET_SIZE: '1MiB' } });
});
afterAll(() => cluster?.stop());

const post = (path, body, headers = {}) => cluster.fetch(path, { method: 'POST', body, headers });
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

const READS_DATASET =
  'import os\nprint(os.path.basename(os.environ["DATASET_PATH"]), open(os.environ["DATASET_PATH"]).read())';

test('a job waits for its whole dataset; one that is cut off or too large leaves it waiting', async () => {
  const id = await cluster.submit({ training_script: READS_DATASET, dataset_type: 'object_store' });
  const partial = request(`${cluster.url}/jobs/${id}/upload`, {
    method: 'POST',
    headers: { 'content-length': 100 },
  });
  partial.on('error', () => {}).write('only the start');
  const store = await openStore(cluster.storeUrl, loadSettings({}));
  await until(async () => {
    for await (const upload of store.listPartial(`jobs/${id}/`)) return upload;
  }, 'the upload to begin');
  partial.destroy();
  expect(await errorOf(post(`/jobs/${id}/upload`, Buffer.alloc(2 << 20)))).toMatchObject({ status: 413 });
  await cluster.untilJob(await cluster.submit('pass'), 'COMPLETED');
  expect(await cluster.job(id)).toMatchObject({
    state: 'QUEUED',
    awaiting_dataset: true,
    attempts: [],
    waiting_reason: expect.stringContaining('dataset'),
  });

  expect((await post(`/jobs/${id}/upload?filename=C:%5Cdata%5Crows.csv`, 'a,b')).status).toBe(200);
  await cluster.untilJob(id, 'COMPLETED');
  expect(await cluster.logs(id)).toContain('rows.csv a,b');
  expect(await errorOf(post(`/jobs/${id}/upload`, 'again'))).toMatchObject({ status: 409 });
});

test('a damaged archive fails its job with the cause', async () => {
  const id = await cluster.submit({
    training_script: 'pass',
    dataset_type: 'object_store',
    dataset_ref: 'data.zip',
  });
  await post(`/jobs/${id}/upload`, 'this is no zip file');
  expect((await cluster.untilJob(id, 'FAILED')).error).toContain('data.zip');
});

test('a blob is kept only under its true hash, and a job keeps the name that it was submitted with', async () => {
  const path = `/blobs/${sha256('rows')}`;
  const put = (body, filename) => cluster.fetch(`${path}?filename=${filename}`, { method: 'PUT', body });
  const head = async (query = '') => (await cluster.fetch(path + query, { method: 'HEAD' })).status;
  expect(await errorOf(put('other', 'a.txt'))).toMatchObject({ status: 400, code: 'hash_mismatch' });
  expect(await head()).toBe(404);
  expect((await put('rows', 'a.txt')).status).toBe(201);
  expect([await head(), await head('?filename=a.txt'), await head('?filename=b.txt')]).toEqual([
    200, 200, 404,
  ]);

  const gate = new Gate();
  const first = await cluster.submit(gate.wait);
  const id = await cluster.submit({
    training_script: READS_DATASET,
    dataset_type: 'object_store',
    dataset_ref: `sha256:${sha256('rows')}`,
    depends_on: [first],
  });
  expect((await put('rows', 'b.txt')).status).toBe(200);
  gate.open();
  await cluster.untilLog(id, 'a.txt rows');
});
