import { Readable } from 'node:stream';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { countJobs } from '../../../functions/state/jobs/count-jobs.js';
import { nameBlob } from '../../../functions/state/records/blobs.js';
import { findBundled, listBundles } from '../../../functions/state/records/bundles.js';
import { readSubmission } from '../../../functions/state/records/job-records.js';
import { dissolveBundles } from '../../../functions/sweeps/bundles.js';
import { cleanUp } from '../../../functions/sweeps/clean-up.js';
import { resolveOverdueBatches } from '../../../functions/sweeps/overdue-batches.js';
import { BUNDLES } from '../../../shared/contracts/abilities.js';
import { jobIdOf, sha256Hex } from '../../../shared/contracts/ids.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, readObject, totalSize } from '../../../shared/storage/objects.js';
import { StoreAway, StoreFull } from '../../../shared/storage/store.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { profileWith, SimulatedWorker } from '../../support/simulated-worker.js';

const JOBS = 40;

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig();
});
beforeEach(() => rig.reset());
afterAll(() => rig?.stop());

const keysBelow = async (prefix: string) => (await listSorted(rig.deps.store, prefix)).map(({ key }) => key);
const withStore = (changes: object) => ({
  ...rig.deps,
  store: Object.assign(Object.create(rig.deps.store), changes),
});
/** The scripts are long enough to fill two bundles. */
const batchWith = (...first: object[]) =>
  Array.from({ length: JOBS }, (_, n) => ({ training_script: `# ${n}`.padEnd(30_000), ...first[n] }));

async function wipeAndRebuild() {
  await rig.redis.flushall();
  await rig.recover();
}

test('jobs in bundles are read, changed and rebuilt like any other, and a purged one leaves no submission', async () => {
  const [purged, cancelled, retried, ...rest] = await rig.submitBatch(batchWith());
  expect([await keysBelow(layout.bundles), await keysBelow(layout.records)]).toMatchObject([
    { length: 2 },
    [],
  ]);
  for (const id of [purged, cancelled, retried]) await rig.call('DELETE /jobs/{id}', { id });
  await rig.call('POST /jobs/{id}/purge', { id: purged });
  await rig.call('POST /jobs/{id}/retry', { id: retried });
  await cleanUp(rig.deps);
  const view = async () => [
    (await rig.call('GET /jobs')).json,
    (await rig.call('GET /jobs/{id}/request', { id: rest.at(-1) })).json,
  ];
  const before = await view();
  expect(before).toMatchObject([
    { jobs: { length: JOBS - 1 } },
    { spec: { training_script: expect.stringMatching(/^# 39 /) } },
  ]);

  await wipeAndRebuild();
  expect(await view()).toEqual(before);
  await cleanUp(rig.deps);
  expect((await rig.tickOnce()).due).toContain('bundles');
  expect(await dissolveBundles(rig.deps)).toEqual({ bundles: 2 });
  await cleanUp(rig.deps);
  expect(await keysBelow(layout.bundles)).toEqual([]);
  expect(await keysBelow(layout.recordsOf(purged))).toEqual([expect.stringMatching(/purged\.json$/)]);
  await wipeAndRebuild();
  expect(await view()).toEqual(before);
});

test('du counts the jobs in bundles, and gc keeps their blobs, also while the bundles go', async () => {
  const { store } = rig.deps;
  const sha256 = sha256Hex('data');
  await store.put(layout.blob(sha256), Readable.from([Buffer.from('data')]));
  await nameBlob(store, sha256, 'data');
  const [, id] = await rig.submitBatch(batchWith({ code_ref: `sha256:${sha256}` }));
  await rig.call('DELETE /jobs/{id}', { id });
  const stored = [...(await listSorted(store, layout.bundles)), ...(await listSorted(store, layout.records))];
  expect((await rig.call('GET /store/usage')).json).toMatchObject({
    record_bytes: totalSize(stored),
    users: [{ jobs: JOBS }],
  });

  const kept = { named: { blobs: 1 }, freed: { blobs: 0 } };
  const gc = async (deps) => (await rig.call('POST /store/gc', { query: { grace_seconds: 0 } }, deps)).json;
  expect(await gc(rig.deps)).toMatchObject(kept);
  const dissolving = withStore({
    async *list(prefix: string) {
      yield* await listSorted(store, prefix);
      if (prefix === layout.records) await dissolveBundles(rig.deps);
    },
  });
  expect(await gc(dissolving)).toMatchObject(kept);
});

test('a submission is found although it leaves its bundle between two looks', async () => {
  const [id] = await rig.submitBatch(batchWith());
  const { store } = withStore({
    async *list(prefix: string) {
      await dissolveBundles(rig.deps);
      yield* rig.deps.store.list(prefix);
    },
  });
  expect(await readSubmission(store, id)).toMatchObject({ job_id: id });
});

test('a bundle that was missing is found once it has been stored again', async () => {
  const { store } = rig.deps;
  const [id] = await rig.submitBatch(batchWith());
  const [{ key }] = (await listBundles(store)).filter(({ jobIds }) => jobIds.includes(id));
  const body = await readObject(store, key);
  await store.delete([key]);
  expect(await findBundled(store, id)).toBeUndefined();
  await store.put(key, body);
  expect(await findBundled(store, id)).toMatchObject({ job_id: id });
});

test("an older worker gets a job only once its submission and its dependencies' have their own objects", async () => {
  const [dependency, job, next] = await rig.submitBatch(
    batchWith({}, { depends_on: [0], depends_on_mode: 'ended' }),
  );
  await rig.call('DELETE /jobs/{id}', { id: dependency });
  const submissions = async () => (await keysBelow(layout.records)).filter((key) => /submission/.test(key));
  const older = await new SimulatedWorker(rig.redis, 'older').join(rig.deps.wakeUps);
  const full = withStore({ put: () => Promise.reject(new StoreFull('The store', 'no room')) });
  expect(await dispatch({}, full)).toEqual({ dispatched: 0 });
  await dispatch({}, rig.deps);
  expect(await older.takeAssignments()).toMatchObject([{ job_id: job }]);
  expect(await submissions()).toEqual([dependency, job].map(layout.submission).sort());

  const newer = new SimulatedWorker(rig.redis, 'newer', profileWith({ abilities: [BUNDLES] }));
  await newer.join(rig.deps.wakeUps);
  await dispatch({}, full);
  expect(await newer.takeAssignments()).toMatchObject([{ job_id: next }]);
  for (const worker of [older, newer]) worker.disconnect();
});

test.each([
  ['between its bundles', /^bundles\/.*40\.json/, 0],
  ['after its bundles', /^batches\//, JOBS],
])('a batch that is interrupted %s ends up as none or all', async (_, failing, expected) => {
  const { store } = rig.deps;
  const put = (key, body) =>
    failing.test(key) ? Promise.reject(new StoreAway('away')) : store.put(key, body);
  const submitting = rig.call('POST /jobs/batch', { body: { jobs: batchWith() } }, withStore({ put }));
  await expect(submitting).rejects.toThrow('away');
  await rig.redis.hset('baton:ledger', 'run_id', 'another');
  await rig.recover();
  expect((await countJobs(rig.redis)).QUEUED).toBe(0);

  await rig.expire('batch', (await rig.redis.hkeys('baton:batches'))[0]);
  await resolveOverdueBatches(rig.deps);
  await dissolveBundles(rig.deps);
  expect((await countJobs(rig.redis)).QUEUED).toBe(expected);
  expect([await keysBelow(layout.bundles), await keysBelow(layout.records)]).toMatchObject([
    [],
    { length: expected },
  ]);
});

test.each([3, JOBS])(
  'the sweep gives their secrets to %i jobs whose handler died after the seal',
  async (count) => {
    const given = [{ TOKEN: 'same' }, undefined, { TOKEN: 'é "\\\n', OTHER: '' }, { TOKEN: 'same' }];
    const jobs = batchWith(...given.map((secrets) => ({ secrets }))).slice(0, count);
    const put = (key, body) =>
      key.startsWith('batches/') ? Promise.reject(new StoreAway('away')) : rig.deps.store.put(key, body);
    await expect(rig.call('POST /jobs/batch', { body: { jobs } }, withStore({ put }))).rejects.toThrow(
      'away',
    );
    const [batchId] = await rig.redis.hkeys('baton:batches');
    await rig.expire('batch', batchId);
    await resolveOverdueBatches(rig.deps);

    const kept = await rig.redis.mget(jobs.map((_, n) => `baton:job:${jobIdOf(batchId, n)}:secrets`));
    expect(kept.map((json) => JSON.parse(json) ?? undefined)).toEqual(jobs.map((_, n) => given[n]));
    expect(await rig.redis.exists('baton:batches')).toBe(0);
  },
);

test("a damaged bundle does not hold up an older worker's queue", async () => {
  const [first] = await rig.submitBatch(batchWith());
  for (const key of await keysBelow(layout.bundles)) await rig.deps.store.put(key, Buffer.from('{"form'));
  const older = await new SimulatedWorker(rig.redis, 'older').join(rig.deps.wakeUps);
  await dispatch({}, rig.deps);
  expect(await older.takeAssignments()).toMatchObject([{ job_id: first }]);
  older.disconnect();
});

test('an accepted batch keeps its submissions when Redis has lost all but its beginning', async () => {
  await rig.submitBatch(batchWith());
  const bundles = await keysBelow(layout.bundles);
  const [, request_id] = bundles[0].split('/');
  await wipeAndRebuild();
  await rig.redis.hset(
    'baton:batches',
    request_id,
    JSON.stringify({ request_id, jobs: JOBS, stage: 'open' }),
  );
  await rig.redis.zadd('baton:deadlines:batch', 0, request_id);

  expect(await resolveOverdueBatches(rig.deps)).toBe(1);
  expect(await keysBelow(layout.bundles)).toEqual(bundles);
  expect((await countJobs(rig.redis)).QUEUED).toBe(JOBS);
  expect(await rig.redis.exists('baton:batches')).toBe(0);
});

test('a bundle of a newer format is left alone, and stops gc', async () => {
  await rig.submitBatch(batchWith());
  const [newer] = await keysBelow(layout.bundles);
  await rig.deps.store.put(newer, Buffer.from('{"format": 2}'));
  await dissolveBundles(rig.deps);
  expect((await rig.tickOnce()).due).not.toContain('bundles');
  await rig.redis.del('baton:dissolving');
  await dissolveBundles(rig.deps);
  expect(await keysBelow(layout.bundles)).toEqual([newer]);
  expect((await rig.call('POST /store/gc')).json.message).toContain('Upgrade Baton');
});
