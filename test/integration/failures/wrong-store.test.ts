import { existsSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { expect } from 'vitest';
import { DirectoryStore } from '../../../shared/storage/directory-store.js';
import { layout } from '../../../shared/storage/layout.js';
import { tempFolder } from '../../support/temp-folder.js';
import { testsOnOneCluster, untilWorker } from './pool.js';

const test = testsOnOneCluster();

test.concurrent('a worker whose store is not mounted takes no job until it is', async ({ cluster, pool }) => {
  const mountPoint = join(tempFolder(), 'store');
  const id = await pool.submit('pass');
  const worker = await pool.startWorker({ env: { BATON_STORE_URL: pathToFileURL(mountPoint).href } });
  expect((await untilWorker(cluster, worker.id, 'set_aside'))?.problem).toMatch(/BATON_STORE_URL.*mounted/);
  expect(existsSync(mountPoint)).toBe(false);
  expect(await cluster.job(id)).toMatchObject({ state: 'QUEUED', attempts: [] });

  symlinkSync(fileURLToPath(cluster.storeUrl), mountPoint);
  expect((await cluster.untilJob(id, 'COMPLETED')).attempts).toHaveLength(1);
});

test.concurrent('a worker with another store fails no job, and names the cause', async ({
  cluster,
  pool,
}) => {
  const id = await pool.submit('pass');
  const other = tempFolder();
  await DirectoryStore.open(other);
  const worker = await pool.startWorker({ env: { BATON_STORE_URL: pathToFileURL(other).href } });
  expect((await untilWorker(cluster, worker.id, 'set_aside'))?.problem).toMatch(/not the control plane's/);
  expect(await cluster.job(id)).toMatchObject({
    attempts: [],
    waiting_reason: expect.stringMatching(/BATON_STORE_URL/),
  });
});

test.concurrent('a job whose record has a newer format backs off, and sets no worker aside', async ({
  cluster,
  pool,
}) => {
  const id = await pool.submit('pass');
  writeFileSync(join(fileURLToPath(cluster.storeUrl), layout.submission(id)), '{"format": 2}');
  const behind = await pool.submit('pass');
  const worker = await pool.startWorker();
  await cluster.untilJob(id, ({ waiting_reason }) => /tried again.*format 2/.test(waiting_reason ?? ''));
  await cluster.untilJob(behind, 'COMPLETED');
  expect(worker.output).not.toContain('takes no jobs');
});

test.concurrent('a joined worker that has lost its own store gives a job back without running it', async ({
  cluster,
  pool,
}) => {
  const mount = join(tempFolder(), 'mount');
  symlinkSync(fileURLToPath(cluster.storeUrl), mount);
  const joining = {
    BATON_JOIN_URL: cluster.url,
    BATON_REDIS_URL: undefined,
    BATON_CONNECT_TIMEOUT_SECONDS: '1',
  };
  const worker = await pool.startWorker({ env: { ...joining, BATON_STORE_URL: pathToFileURL(mount).href } });
  rmSync(mount);
  const id = await pool.submit('pass');
  await untilWorker(cluster, worker.id, 'set_aside');
  await pool.startWorker();
  const { attempts } = await cluster.untilJob(id, 'COMPLETED');
  expect(attempts.filter(({ script_started_at }) => script_started_at)).toHaveLength(1);
  expect(attempts.at(-1)?.worker_id).not.toBe(worker.id);
});
