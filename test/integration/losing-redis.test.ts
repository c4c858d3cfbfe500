import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import { afterEach, expect, test } from 'vitest';
import { reservePort } from '../../infra/local/ports.js';
import { REDIS } from '../../infra/local/tools/tool.js';
import { layout } from '../../shared/storage/layout.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { countingJob, Gate } from '../support/scripts.js';
import { startRedis } from '../support/servers.js';
import { dataFolder, tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';
import { toolPath } from '../support/tools.js';
import { until } from '../support/until.js';
import { TickingJob } from './failures/ticking-job.js';

let cluster: Cluster;
afterEach(() => cluster?.stop());

async function ask(port: number, ...command: [string, ...string[]]) {
  const redis = new Redis({ host: '127.0.0.1', port, enableReadyCheck: false, protocol: 2 });
  return redis.call(...command).finally(() => redis.disconnect());
}

/** The whole log of a counting job that was never restarted. */
function uninterruptedLog(worker: string, steps: number, holdAt: number) {
  const lines = Array.from(
    { length: steps },
    (_, n) => `${n === holdAt ? 'holding in process \\d+\n' : ''}step ${n + 1}\n`,
  );
  return new RegExp(`^\\[baton\\] Attempt 1 on worker ${worker}\nstarting at 0\n${lines.join('')}$`);
}

test('after FLUSHALL and then a new empty Redis, jobs are back and running scripts go on', async () => {
  cluster = await startCluster({ store: 's3', workers: 2, env: { BATON_MIN_LEASE_SECONDS: '8' } });
  const done = await cluster.untilJob(await cluster.submit(countingJob({ steps: 2 })), 'COMPLETED');
  const doneLog = await cluster.logs(done.job_id);
  const gate = new Gate();
  const [survivor, orphan] = await cluster.submitBatch(
    [1, 2].map(() => countingJob({ steps: 6, holdAt: 3, gate })),
  );
  for (const id of [survivor, orphan]) await cluster.untilSaved(id, 3);
  const withSecret = await cluster.submit({ training_script: 'pass', secrets: { API_KEY: 'hunter2' } });
  const reader = await cluster.submit({
    training_script: `import os\nprint(open(os.environ["INPUTS_DIR"] + "/${done.job_id}/result.json").read())`,
    depends_on: [done.job_id, survivor],
  });
  const [first, second] = await Promise.all([survivor, orphan].map((id) => cluster.job(id)));

  await ask(cluster.redis.port, 'FLUSHALL');
  await cluster.untilLog(survivor, 'holding in process');
  await cluster.redis.kill();
  await cluster.worker(second.worker_id).kill();
  await cluster.redis.restart({ wipe: true });
  await cluster.untilJob(survivor, 'RUNNING');
  gate.open();

  const expected = { result: { count: 6, total: 21 } };
  expect(await cluster.untilJob(survivor, 'COMPLETED')).toMatchObject({
    ...expected,
    epoch: 1,
    attempts: [{ outcome: 'completed' }],
  });
  expect(await cluster.logs(survivor)).toMatch(uninterruptedLog(first.worker_id, 6, 3));
  expect(await cluster.untilJob(orphan, 'COMPLETED')).toMatchObject({
    ...expected,
    attempts: [{ outcome: 'lost' }, { resumed_from: second.checkpoint_key }],
  });
  expect(await cluster.job(done.job_id)).toMatchObject({
    ...done,
    checkpoint_age_seconds: expect.any(Number),
  });
  expect(await cluster.logs(done.job_id)).toBe(doneLog);
  expect(await cluster.untilJob(withSecret, 'FAILED')).toMatchObject({
    error_code: 'input_lost',
    error: expect.stringContaining('secrets API_KEY'),
  });
  await cluster.untilLog(reader, '{"count": 2, "total": 3}');
  // Redis lost the repeatable sweeps too.
  await until(
    async () => (await ask(cluster.redis.port, 'ZCARD', 'baton:queue:sweep:repeat')) === 3,
    'the sweeps to be scheduled again',
  );
});

test("a rebuild from a wrong store kills no script, and one from the job's own store frees the slot of a lost job", async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_MIN_LEASE_SECONDS: '8' } });
  await cluster.startWorker({ args: ['--slots', '2'] });
  const [kept, lost] = [new TickingJob(), new TickingJob()];
  const [keptId, lostId] = await cluster.submitBatch([kept.request, lost.request]);
  await Promise.all([kept, lost].map((job) => job.untilTrained(0)));
  let [serve] = cluster.serveProcesses;
  const serveFrom = async (BATON_STORE_URL: string, { wipe }: { wipe: boolean }) => {
    await serve.kill();
    if (wipe) await ask(cluster.redis.port, 'FLUSHALL');
    serve = await cluster.startServe({ port: serve.port, env: { BATON_STORE_URL } });
    await until(
      async () => (await ask(cluster.redis.port, 'HGET', 'baton:ledger', 'phase')) === 'ready',
      'the rebuild',
    );
    // A worker sends a heartbeat only when it has acted on the one before.
    const beats = async () => Number(await ask(cluster.redis.port, 'HGET', 'baton:worker:w1', 'sequence'));
    const first = await until(beats, 'a heartbeat');
    await until(async () => (await beats()) > first + 1, 'two more heartbeats');
    await Promise.all([kept, lost].map((job) => job.untilTrained(0.1)));
  };

  // The second time, the wrong store has a marker.
  const wrong = pathToFileURL(dataFolder()).href;
  // Without its token, a joined worker would not be heard at all.
  if (cluster.join)
    cpSync(new URL(`${cluster.storeUrl}/tokens`), new URL(`${wrong}/tokens`), { recursive: true });
  await serveFrom(wrong, { wipe: true });
  await serveFrom(wrong, { wipe: true });
  await serveFrom(cluster.storeUrl, { wipe: false });
  await serve.untilOutput(/restart Redis/);

  rmSync(join(fileURLToPath(cluster.storeUrl), layout.records, lostId), { recursive: true });
  await cluster.redis.restart();
  await lost.untilGone();
  await cluster.untilJob(await cluster.submit('pass'), 'COMPLETED');
  await kept.expectUndisturbed(cluster, keptId);
});

test('training goes on through a Sentinel failover to a replica that lagged', async () => {
  cluster = await startCluster({ serves: 0, workers: 0, redisArgs: ['--repl-diskless-sync-delay', '0'] });
  const replica = await startRedis({ args: ['--replicaof', '127.0.0.1', String(cluster.redis.port)] });
  await until(
    async () => (await ask(replica.port, 'INFO', 'replication')).includes('master_link_status:up'),
    'the replica to sync',
  );
  const { port } = await reservePort();
  const folder = tempFolder({
    'sentinel.conf': `bind 127.0.0.1\nport ${port}\nsentinel monitor lab 127.0.0.1 ${cluster.redis.port} 1\n`,
  });
  const sentinel = new TestProcess(
    'sentinel',
    [await toolPath(REDIS), join(folder, 'sentinel.conf'), '--sentinel'],
    { cwd: folder, env: { LC_ALL: 'C' } },
  );
  try {
    await sentinel.untilOutput(/\+slave slave/);
    // The first Sentinel in the list is away.
    cluster.env.BATON_REDIS_URL = `redis+sentinel://127.0.0.1:${(await reservePort()).port},127.0.0.1:${port}/lab`;
    await Promise.all([cluster.startServe(), cluster.startWorker()]);
    const gate = new Gate();
    await until(
      async () => (await ask(replica.port, 'HGET', 'baton:ledger', 'phase')) === 'ready',
      'the replica to have the ledger',
    );

    // A frozen replica that has lost its link misses everything, and still thinks itself up to date.
    replica.freeze();
    await ask(cluster.redis.port, 'CLIENT', 'KILL', 'TYPE', 'replica');
    const id = await cluster.submit(countingJob({ steps: 6, holdAt: 3, gate }));
    await cluster.untilSaved(id, 3);

    await cluster.redis.kill();
    replica.thaw();
    expect(await ask(replica.port, 'EXISTS', `baton:job:${id}`)).toBe(0);
    await ask(port, 'SENTINEL', 'SET', 'lab', 'down-after-milliseconds', '2000', 'failover-timeout', '5000');
    await sentinel.untilOutput(/\+switch-master/);
    gate.open();
    expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({
      epoch: 1,
      result: { count: 6, total: 21 },
    });
    expect(await cluster.logs(id)).toMatch(uninterruptedLog('w1', 6, 3));
    await cluster.untilJob(await cluster.submit('pass'), 'COMPLETED');
  } finally {
    await Promise.all([sentinel.kill(), replica.stop()]);
  }
});
