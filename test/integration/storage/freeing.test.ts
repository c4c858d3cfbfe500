import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { Baton } from '../../../shared/client/baton.js';
import { MIB } from '../../../shared/runtime/units.js';
import { ADMIN_TOKEN, withNewToken } from '../../support/access.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';
import { withSmallDisk } from '../../support/worker-machines.js';

const folder = tempFolder();
const wrapper = withSmallDisk(folder, 4);
const clusters: Cluster[] = [];
afterAll(() => Promise.all(clusters.map((cluster) => cluster.stop())));

async function clusterWith(options: Parameters<typeof startCluster>[0]) {
  const cluster = await startCluster({ workers: 0, ...options });
  clusters.push(cluster);
  return cluster;
}

test.concurrent('du shows the datasets of purged jobs, to admins only, and gc frees them', async () => {
  const cluster = await clusterWith({ env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
  const [alice, bob] = [await withNewToken(cluster, 'alice'), await withNewToken(cluster, 'bob')];
  const baton = new Baton({ url: cluster.url, token: alice.token });
  const files = tempFolder();
  for (const name of ['a.bin', 'b.bin', 'c.bin', 'kept.bin']) {
    writeFileSync(join(files, name), Buffer.alloc(name === 'kept.bin' ? 2 * MIB : MIB, name));
    const dataset_ref = await baton.uploadInput(join(files, name));
    const job = await baton.submit({ training_script: 'pass', dataset_type: 'object_store', dataset_ref });
    if (name !== 'kept.bin') await job.cancel().then(() => job.purge());
  }
  const id = await bob.submit({ training_script: 'pass', dataset_type: 'object_store', name: 'é' });
  await bob.fetch(`/jobs/${id}/upload?filename=own.bin`, { method: 'POST', body: Buffer.alloc(1000) });

  const { stdout, stderr } = await cluster.cli(['du']);
  expect(stdout).toMatch(/^alice +1 +0 B +2 MiB$/m);
  expect(stdout).toMatch(new RegExp(`^${id} +QUEUED +1000 B +1000 B +bob +é$`, 'm'));
  expect(stdout).toMatch(/ 2 MiB +1 +kept.bin\n(.* 1 MiB +0 +[abc].bin\n){3}/);
  expect(stderr).toContain('No job names 3 blobs (3 MiB)');
  expect(await alice.json('GET', '/store/usage?owner=bob')).toMatchObject({
    users: [{ name: 'alice' }],
    jobs: [],
    blobs: [{ filename: 'kept.bin' }],
    unnamed: { blobs: 0 },
  });
  expect(await cluster.json('GET', '/store/usage?owner=bob')).toMatchObject({ job_bytes: 1000, blobs: [] });
  await cluster.submit({ training_script: 'pass', dataset_type: 'object_store' });
  expect(await cluster.json('GET', '/store/usage?owner=-')).toMatchObject({
    users: [{ name: null, jobs: 1 }],
  });
  expect(await cluster.json('GET', '/store/usage?limit=1')).toMatchObject({
    blobs: [{ filename: 'kept.bin' }],
  });

  expect((await cluster.fetch('/store/gc?dryrun=true', { method: 'POST' })).status).toBe(400);
  expect((await cluster.cli(['gc', '--dry-run'])).stdout).toContain('Would free 3 blobs (3 MiB).');
  expect(JSON.parse((await cluster.cli(['gc', '--json'])).stdout)).toMatchObject({
    freed: { blobs: 3 },
    named: { blobs: 1 },
  });
  expect(await cluster.json('GET', '/store/usage')).toMatchObject({ blobs: [{ filename: 'kept.bin' }] });
});

test
  .runIf(wrapper)
  .concurrent('a store on a full disk fails /ready and says why, and a purge frees it for good', async () => {
    const cluster = await clusterWith({ serves: 0, env: { BATON_STORE_URL: pathToFileURL(folder).href } });
    const serve = await cluster.startServe({ wrapper });
    const id = await cluster.submit({ training_script: 'pass', dataset_type: 'object_store' });
    await cluster.fetch(`/jobs/${id}/upload?filename=data.bin`, { method: 'POST', body: Buffer.alloc(MIB) });
    await cluster.ok('DELETE', `/jobs/${id}`);
    const seen = `/proc/${serve.pid}/root${folder}`;
    await until(() => readdirSync(`${seen}/records/${id}`).length === 2, 'the older records to go');
    expect(() => writeFileSync(`${seen}/filler`, Buffer.alloc(4 * MIB))).toThrow(/ENOSPC/);

    for (const answer of [
      await cluster.fetch('/ready'),
      await cluster.fetch('/jobs', { method: 'POST', body: '{"training_script": "pass"}' }),
    ]) {
      expect([answer.status, (await answer.json()).error.message]).toEqual([
        503,
        expect.stringContaining('is full'),
      ]);
    }
    await cluster.ok('POST', `/jobs/${id}/purge`);
    await until(async () => (await cluster.fetch('/ready')).ok, 'room in the store');
    await until(
      () => /^\d+\.purged\.json$/.test(readdirSync(`${seen}/records/${id}`).join()),
      'only its purge to be on record',
    );
  });
