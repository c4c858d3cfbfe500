import { cpSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ADMIN_TOKEN, withNewToken } from '../support/access.js';
import { Api } from '../support/api.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { type Build, buildReleases } from '../support/release.js';
import { Gate } from '../support/scripts.js';
import { tempFolder } from '../support/temp-folder.js';
import { until } from '../support/until.js';
import { ALL_LABELS, COUNTED, makeJobsInEveryState, submitWithKey } from './every-state.js';
import { entriesOf, type JobReading, readJob, readLists } from './read-back.js';
import { PROJECT_BLOB, PROJECT_RESULT, SECRET_RESULT, uploadDataset } from './sample-jobs.js';
import { untilStored } from './until-stored.js';

const ENV = { BATON_ADMIN_TOKEN: ADMIN_TOKEN, BATON_APPROVAL_SECONDS: '3600' };

function copyOf(folder: string): string {
  const copy = tempFolder();
  cpSync(folder, copy, { recursive: true, preserveTimestamps: true });
  return copy;
}

/** Fills a cluster that runs only the release's code, notes what its API shows, and stops its control plane. */
async function storeWith(cluster: Cluster, release: Build) {
  const serve = await cluster.startServe({ main: release.main });
  const user = await withNewToken(cluster, 'ada');
  const revoked = await withNewToken(cluster, 'gone');
  await cluster.ok('DELETE', '/tokens/gone');
  const gate = new Gate();
  const made = await makeJobsInEveryState(cluster, release, user, gate);
  await untilStored(cluster);

  const jobs: Record<string, JobReading> = {};
  for (const [name, id] of Object.entries(made.ids)) jobs[name] = await readJob(user, id);
  const lists = await readLists(cluster, user);
  await serve.kill();
  cluster.redis.freeze();
  const copies = { redis: copyOf(cluster.redis.folder), store: copyOf(fileURLToPath(cluster.storeUrl)) };
  cluster.redis.thaw();
  return { ...made, jobs, lists, copies, gate, port: serve.port, user: user.token, revoked: revoked.token };
}

type Stored = Awaited<ReturnType<typeof storeWith>>;

/** What a job shows once its worker is given up for dead. */
function afterLoss(job: JobReading['shown']['job']) {
  const [attempt] = job.attempts;
  const text = expect.any(String);
  const attempts = [{ ...attempt, outcome: 'lost', reason: text, ended_at: text }];
  return { ...job, state: 'QUEUED', worker_id: null, waiting_reason: expect.any(Array), attempts };
}

/** `changed` has the jobs that must now show something else than the release did. */
async function expectAllThere(cluster: Cluster, stored: Stored, changed: Record<string, object> = {}) {
  const user = new Api(cluster.url, stored.user);
  // Groups answer 503 until a rebuild has brought back the ended jobs, which come last.
  await until(async () => (await user.fetch('/groups/sweep')).status !== 503, 'the rebuild to end');
  for (const [name, id] of Object.entries(stored.ids)) {
    const [{ shown, log, content }, now] = [stored.jobs[name], await readJob(user, id)];
    expect(now.shown, name).toMatchObject({ ...shown, job: changed[name] ?? shown.job });
    expect(now.content, name).toEqual(content);
    expect(now.log.lines.slice(0, log.count), name).toMatchObject(log.lines);
    expect(
      now.log.lines.slice(log.count).filter(({ source }) => source !== 'baton'),
      name,
    ).toEqual([]);
    expect(now.log.text.slice(0, log.text.length), name).toBe(log.text);
    expect(now.log.count, name).toBe(now.log.lines.length);
  }
  const { metrics } = await user.json('GET', `/jobs/${stored.ids.large}/metrics`);
  expect(metrics).toEqual({
    loss: [
      [1, 1],
      [2, 0.5],
    ],
  });
  expect((await user.job(stored.ids.large)).metrics).toEqual({ loss: 0.5 });
  const file = await user.ok('GET', `/jobs/${stored.ids.large}/files/shards/3-é.txt`);
  expect(await file.text()).toBe('333');
  expect(await readLists(cluster, user)).toMatchObject(stored.lists);
  expect((await user.fetch(`/jobs/${stored.purged}`)).status).toBe(404);
  expect((await user.fetch(PROJECT_BLOB, { method: 'HEAD' })).status).toBe(200);
  expect((await new Api(cluster.url, stored.revoked).fetch('/jobs')).status).toBe(401);
  expect(await until(() => submitWithKey(user), 'a repeated submission')).toBe(stored.ids.small);
}

/** Starts today's code on copies of what the release stored. None of the release's workers is left. */
async function openCopy(stored: Stored, redisArgs: string[]): Promise<Cluster> {
  const env = { ...ENV, BATON_STORE_URL: pathToFileURL(copyOf(stored.copies.store)).href };
  const cluster = await startCluster({ serves: 0, workers: 0, env, redisArgs });
  onTestFinished(() => cluster.stop());
  // The short lease gives up on the dead workers soon. It must not apply to the live ones that follow.
  const hasty = await cluster.startServe({ env: { BATON_MIN_LEASE_SECONDS: '1', BATON_LEASE_SECONDS: '1' } });
  for (const id of [stored.ids.running, stored.ids.inReview]) await cluster.untilJob(id, 'QUEUED');
  await until(async () => (await cluster.workers()).length === 0, 'the dead workers to be gone');
  await hasty.kill();
  await cluster.startServe({ port: hasty.port });
  // Without any worker, every queued job would give that as its reason to wait.
  await cluster.startWorker({ id: 'unlabelled' });
  return cluster;
}

/** Lets the unfinished jobs go on, and checks the results that need no secret. `resumed` start from a checkpoint. */
async function expectToFinish(cluster: Cluster, stored: Stored, resumed: (keyof Stored['ids'])[]) {
  const { ids, jobs } = stored;
  const user = new Api(cluster.url, stored.user);
  stored.gate.open();
  await cluster.startWorker({ id: 'today', args: ['--slots', '4', ...ALL_LABELS] });
  await uploadDataset(user, ids.awaitingDataset);
  await until(() => user.ok('POST', `/jobs/${ids.cancelled}/retry`), 'the retry to be accepted');

  const resultOf = async (id: string) => (await user.untilJob(id, 'COMPLETED')).result;
  for (const id of [ids.running, ids.requeued, ids.cancelled, ids.inReview])
    expect(await resultOf(id)).toEqual(COUNTED);
  for (const id of [ids.unfitted, ids.awaitingDataset]) expect(await resultOf(id)).toEqual(PROJECT_RESULT);
  const { checkpoint_key } = await user.untilJob(ids.blocked, 'COMPLETED');
  expect(await entriesOf(user, ids.blocked, checkpoint_key)).toEqual(jobs.large.content.artifacts[0]);
  expect(await resultOf(ids.blocked)).toEqual(jobs.large.content.result);

  for (const name of resumed) {
    const { shown, log: before } = jobs[name];
    const resumed_from = shown.checkpoints.find((checkpoint) => checkpoint.resumable)?.id;
    expect((await user.job(ids[name])).attempts.at(-1), name).toMatchObject({ resumed_from });
    const log = await user.logs(ids[name]);
    expect(log.slice(0, before.text.length), name).toBe(before.text);
    expect(log.slice(before.text.length), name).toContain('starting at 3\n');
  }
}

async function expectSecretKept(cluster: Cluster, { ids }: Stored) {
  const { result } = await cluster.untilJob(ids.needsSecret, 'COMPLETED');
  expect(result).toBe(SECRET_RESULT);
}

describe.each(await buildReleases())('what $name stored', (release) => {
  let original: Cluster;
  let stored: Stored;
  beforeAll(async () => {
    original = await startCluster({ serves: 0, workers: 0, env: ENV });
    stored = await storeWith(original, release);
  });
  afterAll(() => original?.stop());

  const lostJobs = () => ({
    running: afterLoss(stored.jobs.running.shown.job),
    inReview: afterLoss(stored.jobs.inReview.shown.job),
  });

  test('has a job in every state, with something to compare', () => {
    const states = new Set(Object.values(stored.jobs).map(({ shown }) => shown.job.state));
    expect(states).toEqual(
      new Set(['QUEUED', 'PENDING_REVIEW', 'RUNNING', 'COMPLETED', 'FAILED', 'CANCELLED']),
    );
    const { result, artifacts } = stored.jobs.large.content;
    expect(JSON.stringify(result).length).toBeGreaterThan(1024);
    expect(Object.keys(artifacts[0]).length).toBeGreaterThan(300);
    expect(stored.jobs.requeued.shown.job.attempts).toMatchObject([{ outcome: 'lost' }]);
    expect(stored.jobs.unfitted.shown.job.waiting_reason).toEqual(['only_later']);
    expect(stored.jobs.large.log.text).toContain('naïve ✓\n');
  });

  // First, because the others open the gate for which these workers' scripts wait.
  test('opens in place, while its workers go on with their jobs', async () => {
    await original.startServe({ port: stored.port });
    await expectAllThere(original, stored);
    await original.ok('POST', `/jobs/${stored.ids.inReview}/approve`);
    await original.ok('POST', `/workers/${stored.jobs.inReview.shown.job.worker_id}/cordon`);
    await expectToFinish(original, stored, ['requeued', 'cancelled']);
    await expectSecretKept(original, stored);
    expect((await original.job(stored.ids.running)).attempts).toMatchObject([{ outcome: 'completed' }]);
    await original.stop();
  });

  test("opens from Redis's files", async () => {
    const cluster = await openCopy(stored, ['--dir', copyOf(stored.copies.redis)]);
    await expectAllThere(cluster, stored, lostJobs());
    await expectToFinish(cluster, stored, ['running', 'requeued', 'cancelled']);
    await expectSecretKept(cluster, stored);
  });

  test('opens from the store alone, but for secrets', async () => {
    const cluster = await openCopy(stored, []);
    const needsSecret = {
      ...stored.jobs.needsSecret.shown.job,
      warnings: [expect.stringMatching(/secret/i)],
    };
    await expectAllThere(cluster, stored, { ...lostJobs(), needsSecret });
    await expectToFinish(cluster, stored, ['running', 'requeued', 'cancelled']);
    expect(await cluster.untilJob(stored.ids.needsSecret, 'FAILED')).toMatchObject({
      error_code: 'input_lost',
    });
  });
});
