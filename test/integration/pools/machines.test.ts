// Real control planes, and real workers that a pool starts.
import { afterEach, expect, test } from 'vitest';
import { reservePort } from '../../../infra/local/ports.js';
import { QUICK_SETTINGS } from '../../support/baton.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { LocalPools } from '../../support/local-pool.js';
import { countingJob, Gate } from '../../support/scripts.js';
import { isAlive } from '../../support/test-process.js';
import { until } from '../../support/until.js';

let cluster: Cluster;
let local: LocalPools;
afterEach(async () => {
  await cluster.stop();
  local.killWorkers();
});

async function startWith(pool: object, env = {}) {
  const { port } = await reservePort();
  local = new LocalPools([{ env: QUICK_SETTINGS, ...pool }], {
    joinUrl: `http://127.0.0.1:${port}`,
    workers: true,
  });
  cluster = await startCluster({
    serves: 0,
    workers: 0,
    joined: false,
    env: { BATON_POOLS_FILE: local.file, ...env },
  });
  return cluster.startServe({ port });
}

const pool = async () => (await cluster.json('GET', '/pools')).pools[0];

test('a job outlives a control plane that dies in mid-launch and a machine that vanishes, and then none is left', async () => {
  const offers = { labels: { site: 'cloud' } };
  const serve = await startWith(
    { offers, idle_seconds: 0.5 },
    { BATON_ADMIN_TOKEN: 'the-admin-token', BATON_MIN_LEASE_SECONDS: '5' },
  );
  const [launching, gate] = [new Gate(), new Gate()];
  local.write('start.hook', `until [ -e "${launching.path}" ]; do sleep 0.05; done`);
  const id = await cluster.submit({
    ...countingJob({ steps: 4, holdAt: 2, gate }),
    worker_labels: offers.labels,
    checkpoint_interval_seconds: 1,
  });
  await until(() => local.callsOf('start').length > 0, 'start to be running');
  await serve.restart();
  launching.open();

  await cluster.untilSaved(id, 2);
  const [first] = local.machines;
  expect(local.callsOf('start')).toEqual([first]);
  await until(async () => (await pool()).running === 1, 'it to count as running');
  local.killWorkers();
  gate.open();

  const job = await cluster.untilJob(id, 'COMPLETED');
  expect(job.result).toEqual({ count: 4, total: 10 });
  expect(await cluster.logs(id)).toContain('starting at 2');
  await until(async () => (await pool()).machines.length === 0, 'the idle machine to be stopped');
  expect(local.callsOf('start')).toEqual([first, job.attempts.at(-1).worker_id]);
  expect(local.callsOf('stop')).toEqual(local.callsOf('start'));
  expect([local.machines, await cluster.workers()]).toEqual([[], []]);
});

test('with authentication off too, a machine joins as its pool says, and leaves when its head has died', async () => {
  const lease = { BATON_LEASE_SECONDS: '3', BATON_MIN_LEASE_SECONDS: '3' };
  const serve = await startWith({ min: 1, max: 1, idle_seconds: 0, offers: { slots: 3 } }, lease);
  const worker = await until(async () => (await cluster.workers())[0], 'a worker');
  expect(worker).toMatchObject({ pool: 'local', slots: 3 });
  await serve.kill();
  await until(
    () => !isAlive(Number(local.read(`machines/${worker.worker_id}`))),
    'the worker to leave by itself',
  );
});
