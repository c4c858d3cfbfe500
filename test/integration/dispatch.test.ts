import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { startConsumers } from '../../functions/host/consumers.js';
import { Ticker } from '../../functions/host/ticker.js';
import { loadSettings } from '../../shared/config/settings.js';
import { QueueEvents } from '../../shared/queues/events.js';
import { connectRedis, untilConnected } from '../../shared/queues/redis.js';
import { createLogger } from '../../shared/runtime/logger.js';
import { openStore } from '../../shared/storage/open-store.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { countingJob, Gate } from '../support/scripts.js';
import { tempFolder } from '../support/temp-folder.js';
import { until } from '../support/until.js';

let cluster: Cluster;
afterEach(() => cluster?.stop());

/** Appends its job's id to a file of the test's. */
const signing = (file: string) => ({ command: ['sh', '-c', 'echo "$JOB_ID" >> "$0"', file] });
const linesOf = (file: string) => readFileSync(file, 'utf8').trim().split('\n');

test('two control planes racing over 100 jobs dispatch none twice', async () => {
  cluster = await startCluster({ serves: 2, workers: 2, env: { BATON_SLOTS: '3' } });
  const file = join(tempFolder(), 'ran');
  const ids = await Promise.all(
    Array.from({ length: 100 }, (_, n) =>
      cluster.serveProcesses[n % 2].api.submit({ ...signing(file), group: 'race' }),
    ),
  );
  expect(await cluster.json('GET', '/groups/race?wait=110')).toMatchObject({ counts: { COMPLETED: 100 } });
  const { jobs } = await cluster.json('GET', '/jobs?limit=1000');
  expect(jobs.filter((job) => job.epoch !== 1 || job.attempts.length !== 1 || job.fenced_writes > 0)).toEqual(
    [],
  );
  expect(linesOf(file).sort()).toEqual(ids.sort());
});

test('jobs wait for a worker and then run by priority, oldest first; a cancel that races their end has one winner', async () => {
  cluster = await startCluster({ workers: 0 });
  const file = join(tempFolder(), 'ran');
  const ids: string[] = [];
  for (const priority of [0, -1, 0, 5, 0]) ids.push(await cluster.submit({ ...signing(file), priority }));
  expect((await cluster.job(ids[0])).waiting_reason).toContain('no workers are connected');
  await cluster.startWorker();
  await cluster.untilJob(ids[1], 'COMPLETED');
  expect(linesOf(file)).toEqual([3, 0, 2, 4, 1].map((n) => ids[n]));

  for (let round = 0; round < 12; round++) {
    const gate = new Gate();
    const id = await cluster.submit(
      `import os\nprint("up")\n${gate.wait}\nopen(os.environ["OUTPUT_DIR"] + "/result.json", "w").write("7")`,
    );
    await cluster.untilLog(id, 'up');
    gate.open();
    // Each round gives the script a longer head start.
    for (let call = 0; call < round * 2; call++) await cluster.job(id);
    const { status } = await cluster.fetch(`/jobs/${id}`, { method: 'DELETE' });
    await (await cluster.fetch(`/jobs/${id}/logs`)).text();
    expect(await cluster.job(id)).toMatchObject(
      status === 202
        ? { state: 'CANCELLED', result: null, attempts: [{ outcome: 'cancelled' }] }
        : { state: 'COMPLETED', result: 7, attempts: [{ outcome: 'completed' }] },
    );
  }
});

test("the repeatable sweep alone recovers a dead worker's job, with its request and checkpoint", async () => {
  cluster = await startCluster({
    serves: 0,
    workers: 0,
    env: { BATON_SWEEP_SECONDS: '1', BATON_MIN_LEASE_SECONDS: '3' },
  });
  const settings = loadSettings({ ...cluster.env, BATON_LOG_LEVEL: 'silent' });
  const log = createLogger('test', settings);
  const redis = connectRedis(cluster.redis.url, settings, log);
  await untilConnected(redis);
  const queues = new QueueEvents(redis, log);
  // Handlers whose tick cannot raise a sweep event.
  const events = Object.assign(Object.create(queues), { sweep: async () => {} });
  const deps = {
    redis,
    log,
    settings,
    events,
    store: await openStore(cluster.storeUrl, settings),
    wakeUps: undefined,
  };
  const consumers = startConsumers(deps);
  const ticker = new Ticker(deps, queues, { api: false, handlers: true });
  try {
    await ticker.start();
    await cluster.startServe({ args: ['--only', 'api'] });
    const [gate, first] = [new Gate(), await cluster.startWorker()];
    const id = await cluster.submit(countingJob({ steps: 4, holdAt: 2, gate }));
    await cluster.untilSaved(id, 2);
    await first.kill();
    expect(await cluster.untilJob(id, 'QUEUED')).toMatchObject({
      worker_id: null,
      attempts: [{ outcome: 'lost' }],
    });

    gate.open();
    await cluster.startWorker();
    expect((await cluster.untilJob(id, 'COMPLETED')).result).toEqual({ count: 4, total: 10 });
    expect(await cluster.logs(id)).toContain('starting at 2');
    expect(
      (await queues.queue('sweep').getJobSchedulers()).map(({ key, every }) => `${key} ${every}`).sort(),
    ).toEqual(['clean-up 1000', 'stale-recovery 1000', 'upload-expiry 1000']);
  } finally {
    ticker.stop();
    await Promise.all(consumers.map((consumer) => consumer.close()));
    redis.disconnect();
  }
});

test('a dataset that does not come fails its job, and one that is still arriving does not', async () => {
  cluster = await startCluster({ env: { BATON_UPLOAD_TIMEOUT_SECONDS: '3' } });
  const job = {
    training_script: 'import os\nprint("bytes", os.path.getsize(os.environ["DATASET_PATH"]))',
    dataset_type: 'object_store',
  } as const;
  const slow = await cluster.submit(job);
  const upload = request(`${cluster.url}/jobs/${slow}/upload`, { method: 'POST' });
  const answered = new Promise((resolve) =>
    upload.on('response', (response) => resolve(response.resume().statusCode)),
  );
  let bytes = 0;
  const never = await cluster.submit(job);
  await until(async () => {
    upload.write('x');
    bytes++;
    return (await cluster.job(never)).state === 'FAILED';
  }, 'the later job to expire');

  expect(await cluster.job(never)).toMatchObject({
    error_code: 'dataset_upload_timeout',
    error: expect.stringContaining('dataset upload timed out'),
    attempts: [],
  });
  expect(await cluster.job(slow)).toMatchObject({ state: 'QUEUED', awaiting_dataset: true, attempts: [] });
  upload.end();
  expect(await answered).toBe(200);
  await cluster.untilLog(slow, `bytes ${bytes}\n`);
});
