import {
  closeSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { Redis } from 'ioredis';
import { describe, expect, it, onTestFinished } from 'vitest';
import { MOST_OUTPUTS } from '../../../shared/contracts/cache-keys.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { MIB } from '../../../shared/runtime/units.js';
import { Cache } from '../../../workers/disk/cache.js';
import { OnlyCopy } from '../../../workers/disk/kept-output.js';
import { nameOfOutput, noteOutputFolder } from '../../../workers/disk/left-outputs.js';
import { WorkFolder } from '../../../workers/disk/work-folder.js';
import { askProgram } from '../../../workers/process/programs.js';
import { USUAL_HEARTBEAT } from '../../support/baton.js';
import { filesIn, JOB } from '../../support/checkpoint-rig.js';
import { startCluster } from '../../support/cluster.js';
import { countingJob, Gate } from '../../support/scripts.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';
import { scratchIn, withSmallDisk } from '../../support/worker-machines.js';

const { signal } = new AbortController();
const DEAD_RUN = 'runs/dead';

function place(folder: string, files: Record<string, string>): void {
  mkdirSync(dirname(folder), { recursive: true });
  renameSync(tempFolder(files), folder);
}

/** What a worker that was killed leaves of an attempt. */
async function crashedAttempt(root: string, files: Record<string, string>) {
  const attemptDir = join(root, DEAD_RUN, 'attempts', `${JOB}-1-000000000000`);
  const outputDir = join(attemptDir, 'job/runs/output');
  place(outputDir, files);
  await noteOutputFolder(attemptDir, outputDir);
  return { attemptDir, outputDir };
}

async function startIn(root: string) {
  const work = new WorkFolder(root);
  const cache = new Cache(work, 100 * MIB);
  onTestFinished(() => cache.close().then(() => work.close()));
  await work.sweepEarlierRuns();
  await cache.load();
  await work.check();
  const runPython = (source: string, args: string[]) =>
    askProgram(['python3', '-I', '-S', '-c', source, ...args], { env: process.env, timeoutMs: 60_000 });
  const lend = <T>(use: (folders: string[]) => Promise<T>) =>
    cache.outputs.begin(JOB, tempFolder(), runPython).withEarlier(use, signal);
  return { work, cache, lend, lentFiles: () => lend((folders) => Promise.all(folders.map(filesIn))) };
}

describe('after a crash', () => {
  it('a process that still has a file open cannot change what is lent', async () => {
    const root = tempFolder();
    const { outputDir } = await crashedAttempt(root, { 'save/model': 'weights', state: 'step 1' });
    const inode = statSync(join(outputDir, 'save/model')).ino;
    const survivor = openSync(join(outputDir, 'state'), 'r+');
    onTestFinished(() => closeSync(survivor));
    await (await startIn(root)).lend(async ([folder]) => {
      writeSync(survivor, 'torn');
      expect(await filesIn(folder)).toEqual({ 'save/model': 'weights', state: 'step 1' });
      expect(statSync(join(folder, 'save/model')).ino === inode).toBe(process.platform === 'linux');
    });
  });

  it('the only copy of an output goes to kept/, and is not lent', async () => {
    const root = tempFolder();
    const { attemptDir } = await crashedAttempt(root, { model: 'final' });
    await new OnlyCopy(attemptDir, '').mark();
    const { work, lentFiles } = await startIn(root);
    expect(await lentFiles()).toEqual([]);
    const [kept] = await until(() => readdirSync(work.keptDir), 'the output to be kept');
    expect(await filesIn(join(work.keptDir, kept, 'job/runs/output'))).toEqual({ model: 'final' });
  });

  it('what a restore was reading is lent again', async () => {
    const root = tempFolder();
    place(join(root, DEAD_RUN, 'lent', nameOfOutput(JOB)), { model: 'weights' });
    expect(await (await startIn(root)).lentFiles()).toEqual([{ model: 'weights' }]);
  });
});

it('a process that outlives its supervisor cannot change what is lent', async () => {
  const { cache, lend } = await startIn(tempFolder());
  const attemptDir = tempFolder();
  const outputDir = join(attemptDir, 'job/output');
  place(outputDir, { state: 'step 1' });
  const survivor = openSync(join(outputDir, 'state'), 'r+');
  onTestFinished(() => closeSync(survivor));
  const reuse = cache.outputs.begin(JOB, attemptDir, async () => {});
  await reuse.offer(outputDir);
  await reuse.end(true);
  await lend(async ([folder]) => {
    writeSync(survivor, 'torn');
    expect(await filesIn(folder)).toEqual({ state: 'step 1' });
  });
});

it('outputs go when they are a week old, and the oldest when there are too many', async () => {
  const root = tempFolder();
  const agesInDays = [...Array.from({ length: MOST_OUTPUTS + 1 }, (_, n) => n / 100), 8];
  const names = agesInDays.map((days) => `${JOB}.${Math.round(Date.now() - days * 86_400_000)}.0`);
  const put = (name: string) => mkdirSync(join(root, 'cache/outputs', name), { recursive: true });
  put(names.at(-1));
  const { cache, work } = await startIn(root);
  expect(readdirSync(work.outputsDir)).toEqual([]);
  names.forEach(put);
  await cache.outputs.review();
  expect(readdirSync(work.outputsDir).sort()).toEqual(names.slice(0, MOST_OUTPUTS).sort());
});

it("a cached input's key is reported after a restart, until the input is evicted", async () => {
  const root = tempFolder();
  const build = async (folder: string) => {
    writeFileSync(join(folder, 'input'), 'data');
    return {};
  };
  const pin = await (await startIn(root)).cache.acquire({ identity: ['input'], build, onWait() {} }, signal);
  pin.label('0123abcd');
  pin.release();
  await until(() => statSync(join(dirname(pin.folder), 'label')).size > 0, 'the label to be written');
  const work = new WorkFolder(root);
  const cache = new Cache(work, 0);
  onTestFinished(() => cache.close());
  await cache.load();
  expect(cache.keys()).toEqual(['0123abcd']);
  await until(() => cache.keys().length === 0, 'the input to be evicted');
});

it('a job finds its files after a drain and after a kill, and they go once it has completed elsewhere', async () => {
  const cluster = await startCluster({
    workers: 0,
    env: { BATON_DRAIN_SECONDS: '1', BATON_HEARTBEAT_SECONDS: '0.1' },
  });
  onTestFinished(() => cluster.stop());
  const first = await cluster.startWorker();
  const gate = new Gate();
  const id = await cluster.submit(countingJob({ steps: 4, holdAt: 3, gate }));
  await cluster.untilSaved(id, 3);
  const untilResumed = (times: number) =>
    until(
      async () => (await cluster.logs(id)).match(/starting at 3/g)?.length === times,
      'the script to resume',
    );
  await first.terminate();
  const second = await first.restart();
  await untilResumed(1);
  await second.restart();
  await untilResumed(2);
  expect((await cluster.logs(id)).match(/Reused (.+) of the checkpoint's \1/g)).toHaveLength(2);

  const outputs = () => readdirSync(join(first.workDir, 'cache/outputs'));
  await cluster.ok('POST', `/workers/${first.id}/pause`);
  await until(() => outputs().length === 1, 'the output to be left');
  gate.open();
  await cluster.startWorker();
  await cluster.untilJob(id, 'COMPLETED');
  await until(() => outputs().length === 0, 'the output to be deleted');
});

const smallFolder = tempFolder();
const smallDisk = withSmallDisk(smallFolder, 48);
it.runIf(smallDisk)('a worker whose disk is nearly full keeps no output', async () => {
  const cluster = await startCluster({ workers: 0, env: { ...USUAL_HEARTBEAT, BATON_DRAIN_SECONDS: '1' } });
  onTestFinished(() => cluster.stop());
  const worker = await cluster.startWorker({ workDir: smallFolder, wrapper: smallDisk });
  const id = await cluster.submit(countingJob({ steps: 4, holdAt: 3, gate: new Gate() }));
  await cluster.untilSaved(id, 3);
  await cluster.ok('POST', `/workers/${worker.id}/pause`);
  const seen = `/proc/${worker.pid}/root${smallFolder}`;
  await until(() => scratchIn(seen).length === 0, 'the attempt to end');
  await until(() => readdirSync(join(seen, 'cache/outputs')).length === 0, 'its output to be deleted');
});

it('of two idle workers, a job goes to the one that has its dataset', async () => {
  const cluster = await startCluster({ workers: 0, env: USUAL_HEARTBEAT });
  onTestFinished(() => cluster.stop());
  await Promise.all(['a', 'b'].map((id) => cluster.startWorker({ id, args: ['--label', `on=${id}`] })));
  await cluster.fetch(`/blobs/${sha256Hex('rows')}?filename=data.csv`, { method: 'PUT', body: 'rows' });
  const request = {
    training_script: 'pass',
    dataset_type: 'object_store',
    dataset_ref: `sha256:${sha256Hex('rows')}`,
  } as const;
  await cluster.untilJob(await cluster.submit({ ...request, worker_labels: { on: 'b' } }), 'COMPLETED');
  const redis = new Redis(cluster.redis.url);
  onTestFinished(() => redis.disconnect());
  await until(
    async () => (await redis.hget('baton:worker:b', 'profile')).includes('"cached"'),
    'its heartbeat',
  );
  expect(await cluster.untilJob(await cluster.submit(request), 'COMPLETED')).toMatchObject({
    worker_id: 'b',
  });
  expect((await cluster.workers())[1]).not.toHaveProperty('cached');
});
