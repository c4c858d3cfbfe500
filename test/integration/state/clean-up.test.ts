import { existsSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { sweep } from '../../../functions/events/sweep.js';
import { readJob } from '../../../functions/state/jobs/read-jobs.js';
import { keepPinned } from '../../../functions/state/records/checkpoint-pin.js';
import { parseRecordKey, readStateRecord, recordJob } from '../../../functions/state/records/job-records.js';
import { finishCleanUp } from '../../../functions/state/upkeep/finish-clean-up.js';
import { takeDue } from '../../../functions/state/upkeep/take-due.js';
import { cleanJob } from '../../../functions/sweeps/clean-job.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import { objectsOf, readManifest } from '../../../shared/checkpoint/manifest.js';
import { checkpointIdOf } from '../../../shared/contracts/ids.js';
import { KIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted } from '../../../shared/storage/objects.js';
import { listFolder } from '../../../workers/checkpoint/files/listing.js';
import { openListed } from '../../../workers/checkpoint/files/read-listed.js';
import { planPacks } from '../../../workers/checkpoint/pack/pack-plan.js';
import { sourcesInPlace } from '../../../workers/checkpoint/pack/pack-sources.js';
import { tryOnce, uploadCapture } from '../../../workers/checkpoint/pack/upload.js';
import { restoreNewestIntact } from '../../../workers/checkpoint/restore/newest-intact.js';
import { restoreCheckpoint } from '../../../workers/checkpoint/restore/restore-checkpoint.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { checkpointNumbered, profileWith, SimulatedWorker } from '../../support/simulated-worker.js';
import { tempFolder } from '../../support/temp-folder.js';
import { safetensors, tensor } from '../../support/tensor-files.js';

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig();
});
afterAll(() => rig?.stop());

/** The store, with the sweep stopped at each of its calls until the test lets it go on. */
function stepping(store) {
  const waiting: (() => void)[] = [];
  let notify = () => {};
  const turn = () =>
    new Promise<void>((go) => {
      waiting.push(go);
      notify();
    });
  const stepped = Object.assign(Object.create(store), {
    get: (...args) => turn().then(() => store.get(...args)),
    put: (...args) => turn().then(() => store.put(...args)),
    delete: (...args) => turn().then(() => store.delete(...args)),
  });
  /** Lets the sweep run up to its next call. Gives true once it has ended. */
  const step = (sweep: Promise<unknown>) => {
    const stopped = new Promise<boolean>((resolve) => {
      notify = () => resolve(false);
    });
    waiting.shift()?.();
    return Promise.race([stopped, sweep.then(() => true)]);
  };
  return { stepped, step };
}

/** Each layer goes back and forth between two versions, so blocks return after their packs have been deleted. */
const VERSIONS = [0, 1].map((version) =>
  Array.from({ length: 9 }, (_, layer) => tensor([version, layer], 120 * KIB)),
);

function changeOutput(folder: string, n: number) {
  const [last, best] = [join(folder, 'last'), join(folder, 'best')];
  if (n % 5 === 0 && existsSync(last)) renameSync(last, best);
  if (n % 5 === 1) rmSync(best, { force: true });
  if (n % 7 === 0) writeFileSync(join(folder, `small-${n % 3}`), String(n));
  else writeFileSync(last, safetensors(VERSIONS[0].map((_, layer) => VERSIONS[(n >> layer) & 1][layer])));
}

async function play(steps: [string, number][]) {
  await rig.reset();
  const { deps, redis } = rig;
  const { store } = deps;
  const id = await rig.submit({ keep_checkpoints: 2, max_worker_losses: 1000 });
  const worker = await new SimulatedWorker(redis, 'w', profileWith()).join(deps.wakeUps);
  const attempts = [];
  const pins = [];
  const { signal } = new AbortController();
  const { stepped, step } = stepping(store);
  let sweep: Promise<unknown> | undefined;
  const some = (list, n) => list.slice(-2)[n % Math.min(2, list.length)];
  const snapshot = () => readJob(redis, id);

  const actions = {
    async start() {
      worker.running.clear();
      await worker.beat();
      await dispatch({}, deps);
      for (const attempt of await worker.takeAssignments()) {
        // An assignment may be delivered again, but a worker runs it once.
        if (attempts.some(({ fence }) => fence === attempt.fence)) continue;
        const restored = (await snapshot()).checkpoints[0];
        const outputDir = tempFolder();
        const where = { store, jobId: id, outputDir, exclude: [], signal, log() {} };
        const parent = await restoreNewestIntact({ ...where, candidates: restored ? [restored.id] : [] });
        attempts.push({ ...attempt, number: 0, outputDir, parent: parent?.stored ?? new Map() });
      }
    },
    // The worker's own code decides which of its parent's packs and blocks a checkpoint goes on using.
    async upload(n) {
      const attempt = some(attempts, n);
      if (!attempt) return;
      const { outputDir, parent } = attempt;
      changeOutput(outputDir, n >> 1);
      const listing = await listFolder(outputDir);
      const sources = sourcesInPlace(
        (found) => openListed(outputDir, found),
        await planPacks(listing, parent),
      );
      attempt.uploaded = await uploadCapture(
        { listing, sources, resumable: true, newSave: true, warnings: [], spoolMs: 0 },
        {
          store,
          jobId: id,
          id: checkpointIdOf(attempt.fence, ++attempt.number),
          outputPath: '/out',
          parent,
          signal,
          persist: tryOnce,
        },
      );
    },
    async commit(n) {
      const attempt = some(attempts, n);
      if (!attempt?.uploaded) return;
      const { status } = await worker.commit(attempt, attempt.uploaded.checkpoint);
      if (status === 'done') attempt.parent = attempt.uploaded.stored;
      if (status !== 'unknown') attempt.uploaded = undefined;
    },
    async lose() {
      await rig.expire('lease', id);
      await recoverStale(deps);
    },
    comeBack: () => worker.beat(),
    async retryFromOlder() {
      await rig.call('DELETE /jobs/{id}', { id });
      await rig.call('POST /jobs/{id}/retry', {
        id,
        query: { checkpoint: (await snapshot()).checkpoints.at(-1)?.id },
      });
    },
    async pin(n) {
      if (pins.length > 1) return pins.shift().release();
      const checkpoint = some((await snapshot()).checkpoints, n);
      if (checkpoint) pins.push({ id: checkpoint.id, release: await keepPinned(redis, id, checkpoint.id) });
    },
    async sweep() {
      sweep ??= cleanJob({ ...deps, store: stepped }, id);
      if (await step(sweep)) sweep = undefined;
    },
  };

  async function neededBy(checkpointIds: string[]) {
    const manifests = await Promise.all(
      [...new Set(checkpointIds)].map((each) => readManifest(store, id, each)),
    );
    return [...new Set(manifests.flatMap((manifest) => [...objectsOf(manifest)]))].sort();
  }
  const stored = async () => (await listSorted(store, layout.checkpointsOf(id))).map(({ key }) => key);

  try {
    await actions.start();
    for (const [name, n] of steps) {
      await actions[name](n);
      if (name !== 'sweep' && name !== 'commit') continue;
      const records = (await listSorted(store, layout.recordsOf(id))).map(({ key }) => parseRecordKey(key));
      const newest = records.filter(({ revision }) => revision > 0).at(-1);
      const afterRebuild = newest ? (await readStateRecord(store, newest.key)).job.checkpoints : [];
      const kept = [...(await snapshot()).checkpoints, ...pins, ...afterRebuild];
      expect(await stored()).toEqual(expect.arrayContaining(await neededBy(kept.map((each) => each.id))));
    }

    // And nothing stays that is not needed.
    while (sweep) await actions.sweep();
    for (const pin of pins.splice(0)) pin.release();
    await rig.call('DELETE /jobs/{id}', { id });
    await actions.lose();
    await recordJob(deps, id);
    await cleanJob(deps, id);
    expect(await stored()).toEqual(await neededBy((await snapshot()).checkpoints.map((each) => each.id)));
    expect(await listSorted(store, layout.recordsOf(id))).toHaveLength(2);
    for (const { id: checkpointId } of (await snapshot()).checkpoints)
      await restoreCheckpoint({ store, jobId: id, checkpointId, into: tempFolder(), signal });
  } finally {
    for (const pin of pins) pin.release();
    worker.disconnect();
  }
}

test('no order of commits, fences, reads and clean-ups deletes a pack or block that a kept checkpoint needs', async () => {
  const weights = {
    start: 3,
    upload: 6,
    commit: 6,
    lose: 1,
    comeBack: 1,
    retryFromOlder: 1,
    pin: 1,
    sweep: 12,
  };
  const names = Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name));
  const step = fc.noBias(fc.tuple(fc.constantFrom(...names), fc.nat(1023)));
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 120, maxLength: 120 }), play), {
    seed: 7,
    numRuns: 6,
    endOnFailure: true,
  });
});

test('nothing is deleted of a job or an attempt that Redis does not know', async () => {
  await rig.reset();
  const id = await rig.submit();
  await rig.call('DELETE /jobs/{id}', { id });
  const keys = [id, 'a0000000000000'].map((job) => `${layout.checkpoint(job, '1-0123456789ab-1')}pack-0.zip`);
  for (const key of keys) await rig.deps.store.put(key, Buffer.from('x'));
  for (const job of [id, 'a0000000000000']) await cleanJob(rig.deps, job);
  expect(await Promise.all(keys.map((key) => rig.deps.store.size(key)))).toEqual([1, 1]);
});

test('a refresh displaces no save, and none is kept beside the next though its worker calls it resumable', async () => {
  await rig.reset();
  const id = await rig.submit({ keep_checkpoints: 1 });
  const worker = await new SimulatedWorker(rig.redis, 'refresher').join(rig.deps.wakeUps);
  await dispatch({}, rig.deps);
  const [attempt] = await worker.takeAssignments();
  const sent = [1, 2, 3].map((number) => checkpointNumbered(attempt, number, { refresh: number > 1 }));
  for (const checkpoint of sent) await worker.commit(attempt, checkpoint);
  worker.disconnect();
  expect((await readJob(rig.redis, id))?.checkpoints).toMatchObject([
    { id: sent[2].id, resumable: false },
    { id: sent[0].id, resumable: true },
  ]);
});

test('a purge that comes during an overdue clean-up gets one of its own', async () => {
  await rig.reset();
  const id = await rig.submit();
  await rig.call('DELETE /jobs/{id}', { id });
  await sweep({ task: 'graph' }, rig.deps);
  const { job_ids, ticket } = await takeDue(rig.redis, 'clean-ups', 0);
  expect(job_ids).toEqual([id]);
  expect((await rig.call('POST /jobs/{id}/purge', { id })).status).toBeLessThan(300);
  await finishCleanUp(rig.redis, { job_id: id, ticket });
  expect((await takeDue(rig.redis, 'clean-ups', 0)).job_ids).toEqual([id]);
});
