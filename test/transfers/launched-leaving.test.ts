// Launched workers whose head stops answering. These wait out a worker's patience, which keeps them out of the default tests.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, beforeAll, expect, type TestContext, test } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.js';
import { LocalPools } from '../support/local-pool.js';
import { Gate } from '../support/scripts.js';
import { startProxy } from '../support/tcp-proxy.js';
import { tempFolder } from '../support/temp-folder.js';
import { until } from '../support/until.js';

const PATIENCE_SECONDS = 8;
const local = new LocalPools(
  ['stored', 'unsaved', 'refused'].map((name) => ({
    ...{ name, min: 1, max: 1, idle_seconds: 0 },
    offers: { slots: 3, labels: { site: name } },
  })),
);
let cluster: Cluster;
beforeAll(async () => {
  const lease = String(PATIENCE_SECONDS);
  cluster = await startCluster({
    ...{ workers: 0, joined: true },
    env: { BATON_POOLS_FILE: local.file, BATON_LEASE_SECONDS: lease, BATON_MIN_LEASE_SECONDS: lease },
  });
});
afterAll(() => cluster.stop());

/** Runs the worker of that pool's machine, behind a link that the test can break. */
async function launch(pool: string, { onTestFinished }: TestContext, args: string[] = []) {
  const id = await until(() => local.machines.find((each) => each.startsWith(pool)), 'a launch');
  const BATON_TOKEN = await until(() => local.read(`machines/${id}`).trim(), 'its token');
  const link = await startProxy(cluster.join?.port ?? 0);
  onTestFinished(() => link.stop());
  const worker = cluster.spawn(['worker', '--work-dir', tempFolder(), ...args], {
    env: { BATON_TOKEN, BATON_JOIN_URL: `http://127.0.0.1:${link.port}`, BATON_DRAIN_SECONDS: '2' },
  });
  await worker.untilOutput(/is ready for jobs/);
  return { worker, link, listed: (await cluster.workers()).find(({ worker_id }) => worker_id === id) };
}

const SAVE =
  'import os, time\nwith open(os.environ["OUTPUT_DIR"] + "/model.pt", "w") as file: file.write("saved")';
const OUTLAST_PATIENCE = `time.sleep(${PATIENCE_SECONDS * 1.5})`;

test.concurrent('one whose output is stored stays while it is kept, and exits once it is cut off', async (context) => {
  const { worker, link, listed } = await launch('stored', context, [
    '--label',
    'rack=7',
    '--label',
    'site=x',
  ]);
  expect(listed).toMatchObject({ slots: 3, labels: { site: 'stored', rack: '7' } });
  const id = await cluster.submit({
    training_script: `${SAVE}\n${OUTLAST_PATIENCE}\nprint("still here")\ntime.sleep(600)`,
    worker_labels: { site: 'stored' },
  });
  await cluster.untilLog(id, 'still here');
  await cluster.untilJob(id, (job) => job.checkpoint);
  expect(worker.stderr).not.toContain('leaves');

  link.stall();
  expect(await worker.exited).toEqual({ code: 0, signal: null });
  expect(worker.stderr).toContain('no word from its pool');
});

test.concurrent('one with unsaved output stays', async (context) => {
  const { worker, link, listed } = await launch('unsaved', context, ['--slots', '1']);
  expect(listed).toMatchObject({ slots: 1 });
  const [cutOff, outlasted] = [new Gate(), new Gate()];
  const id = await cluster.submit({
    training_script: `print("started")\n${cutOff.wait}\n${SAVE}\n${OUTLAST_PATIENCE}\n${outlasted.openFromPython}\ntime.sleep(600)`,
    worker_labels: { site: 'unsaved' },
  });
  await cluster.untilLog(id, 'started');
  link.refuse();
  cutOff.open();

  await worker.until(() => outlasted.isOpen, 'its patience to be outlasted');
  expect(worker.stderr).not.toContain('leaves');
  await link.heal();
  await cluster.untilJob(id, (job) => job.checkpoint);
});

test.concurrent('one whose token the head no longer knows exits with an error', async (context) => {
  const { worker, link } = await launch('refused', context);
  const error = { code: 'unauthorized', message: 'This token is not valid.' };
  const otherHead = createServer((_, response) => response.writeHead(401).end(JSON.stringify({ error })));
  await once(otherHead.listen(0, '127.0.0.1'), 'listening');
  context.onTestFinished(() => otherHead.close().closeAllConnections());
  link.retarget((otherHead.address() as AddressInfo).port);
  link.cut();

  expect(await worker.exited).toMatchObject({ code: 1 });
  expect(worker.stderr).toContain("has refused this worker's token");
});
