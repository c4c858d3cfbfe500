import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  linkSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { manifestKey, readManifest } from '../../../shared/checkpoint/manifest.js';
import { encodeManifest } from '../../../shared/checkpoint/manifest-format.js';
import { MIB } from '../../../shared/runtime/units.js';
import { inherit } from '../../../workers/attempt/resume/inherit.js';
import { listFolder } from '../../../workers/checkpoint/files/listing.js';
import { restoreNewestIntact } from '../../../workers/checkpoint/restore/newest-intact.js';
import { Cache } from '../../../workers/disk/cache.js';
import { WorkFolder } from '../../../workers/disk/work-folder.js';
import { directoryStore, filesIn, flipByte, JOB, Rig, wrapStore } from '../../support/checkpoint-rig.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

const { store, root } = await directoryStore();
const { signal } = new AbortController();

/** An attempt's folders after it has saved these files, and their checkpoint. */
async function saved(files: Record<string, string | Buffer>) {
  const rig = await new Rig(store).prepare();
  renameSync(tempFolder(files), rig.outputDir);
  const { id } = await rig.complete();
  return { id, root: rig.root, outputDir: rig.outputDir, path: (name: string) => join(rig.outputDir, name) };
}

async function openCache(limitBytes = 100 * MIB) {
  const work = new WorkFolder(tempFolder());
  await work.check();
  const cache = new Cache(work, limitBytes);
  onTestFinished(() => cache.close().then(() => work.close()));
  const begin = (attempt: { root: string; outputDir: string }, jobId = JOB) => {
    const reuse = cache.outputs.begin(jobId, attempt.root, async () => {});
    return { ...reuse, end: () => reuse.offer(attempt.outputDir).then(reuse.end) };
  };
  return { cache, begin, outputsLeft: () => readdirSync(work.outputsDir) };
}

type TestCache = Awaited<ReturnType<typeof openCache>>;

/** The next attempt's restore, with the packs that it fetched. */
async function restore(id: string, { cache }: TestCache, rank = 0) {
  const [outputDir, fetched, lines] = [tempFolder(), new Set<string>(), [] as string[]];
  const noting = wrapStore(store, {
    get(key, options) {
      if (key.includes('/pack-')) fetched.add(key);
      return store.get(key, options);
    },
  });
  await restoreNewestIntact({
    ...{ store: noting, jobId: JOB, candidates: [id], outputDir, exclude: [], rank, signal },
    reuse: cache.outputs.begin(JOB, outputDir, async () => {}),
    log: (line) => void lines.push(line),
  });
  return { outputDir, fetched: [...fetched], log: lines.join('\n') };
}

async function metadataOf(folder: string) {
  const files = [...(await listFolder(folder)).values()].filter(({ type }) => type === 'file');
  const described = files.map(({ path }) => {
    const { mode, atimeMs, mtimeMs, nlink } = statSync(join(folder, path));
    return [path, { mode, atimeMs, mtimeMs, nlink }];
  });
  return Object.fromEntries(described);
}

describe('a restore on the worker of an earlier attempt', () => {
  it('fetches nothing that is still there under any name, and cannot be told from a download', async () => {
    const worker = await openCache();
    const first = await saved({
      'last/model': 'weights',
      'best/model': 'weights',
      state: 'step 1',
      empty: '',
    });
    const inode = statSync(first.path('state')).ino;
    renameSync(first.path('state'), first.path('last/previous'));
    writeFileSync(first.path('state'), 'step 2');
    writeFileSync(first.path('best/model'), 'changed');
    chmodSync(first.path('last/model'), 0o400);
    chmodSync(first.path('last'), 0o500);
    await worker.begin(first).end();

    const [reused, downloaded] = [
      await restore(first.id, worker),
      await restore(first.id, await openCache()),
    ];
    expect(reused.fetched).toEqual([]);
    expect(reused.log).toMatch(/^Reused 20 B of the checkpoint's 20 B/);
    expect(statSync(join(reused.outputDir, 'state')).ino).toBe(inode);
    expect(await metadataOf(reused.outputDir)).toEqual(await metadataOf(downloaded.outputDir));
    expect(await filesIn(reused.outputDir)).toEqual(await filesIn(downloaded.outputDir));
    expect(worker.outputsLeft()).toEqual([]);
  });

  it('fetches only the pack of a file whose content has changed', async () => {
    const worker = await openCache();
    const first = await saved({ large: randomBytes(17 * MIB), small: 'step 1' });
    flipByte(first.path('small'));
    await worker.begin(first).end();
    const { outputDir, fetched } = await restore(first.id, worker);
    expect(fetched.map((key) => statSync(join(root, key)).size < MIB)).toEqual([true]);
    expect(readFileSync(join(outputDir, 'small'), 'utf8')).toBe('step 1');
  });

  it('takes nothing through a link that the script left', async () => {
    const worker = await openCache();
    const [first, second] = [
      await saved({ 'a/file': 'one', b: 'two', c: 'three' }),
      await saved({ b: 'two' }),
    ];
    const outside = tempFolder();
    for (const [name, link] of [
      ['a', symlinkSync],
      ['b', symlinkSync],
      ['c', linkSync],
    ] as const) {
      renameSync(first.path(name), join(outside, name));
      link(join(outside, name), first.path(name));
    }
    renameSync(join(second.root, 'job'), join(outside, 'job'));
    symlinkSync(join(outside, 'job'), join(second.root, 'job'));
    const before = await filesIn(outside);
    await Promise.all([worker.begin(first).end(), worker.begin(second).end()]);
    expect((await restore(first.id, worker)).log).toBe('');
    expect(await filesIn(outside)).toEqual(before);
  });

  it('waits for an attempt that is still being cleaned up', async () => {
    const worker = await openCache();
    const first = await saved({ state: 'step 1' });
    const [earlier, next] = [worker.begin(first), worker.begin(new Rig(store))];
    const lent = next.withEarlier((folders) => Promise.all(folders.map(filesIn)), signal);
    await earlier.end();
    expect(await lent).toEqual([{ state: 'step 1' }]);
  });

  it('still finds the output after a restore that was cut short', async () => {
    const worker = await openCache();
    const first = await saved({ state: 'step 1' });
    await worker.begin(first).end();
    const second = worker.begin(new Rig(store));
    await expect(second.withEarlier(() => Promise.reject(new Error('cut')), signal)).rejects.toThrow('cut');
    await second.end();
    expect((await restore(first.id, worker)).fetched).toEqual([]);
  });

  it("gets nothing of another job's, or of an attempt that leaves nothing", async () => {
    const worker = await openCache();
    const [other, completed] = [await saved({ state: 'step 1' }), await saved({ state: 'step 1' })];
    const last = worker.begin(completed);
    last.leaveNothing();
    await last.end();
    await worker.begin(other, 'b0000000000000').end();
    expect((await restore(other.id, worker)).fetched).toHaveLength(1);
    expect(existsSync(completed.path('state'))).toBe(true);
  });
});

it('a full cache gives up left output before anything else', async () => {
  const worker = await openCache(1500);
  const build = async (folder: string) => {
    writeFileSync(join(folder, 'input'), randomBytes(1000));
    return {};
  };
  const older = await worker.cache.acquire({ identity: ['input'], build, onWait() {} }, signal);
  older.release();
  await worker.begin(await saved({ state: randomBytes(1000) })).end();
  await until(() => worker.outputsLeft().length === 0, 'the output to be deleted');
  await worker.cache.close();
  expect(readdirSync(older.folder)).toEqual(['input']);
});

describe('a file that two ranks wrote differently', async () => {
  const [lowest, other] = [await saved({ rng: 'of rank 0' }), await saved({ rng: 'of rank 1' })];
  const [manifest, { packs, entries }] = await Promise.all(
    [lowest, other].map(({ id }) => readManifest(store, JOB, id)),
  );
  manifest.packs.push(...packs);
  Object.assign(manifest.entries[0], { own: [{ ...entries[0], path: undefined, pack: 1, rank: 1 }] });
  await writeFile(join(root, manifestKey(JOB, lowest.id)), encodeManifest(manifest));

  it.each([0, 1])('is restored to rank %i from its own pack alone', async (rank) => {
    const { outputDir, fetched } = await restore(lowest.id, await openCache(), rank);
    expect(await filesIn(outputDir)).toEqual({ rng: `of rank ${rank}` });
    expect(fetched).toHaveLength(1);
  });

  it('is inherited by the same rank of another job', async () => {
    const outputDir = tempFolder();
    const source = {
      job_id: JOB,
      checkpoint_id: lowest.id,
      code: null,
      output_dir: 'output',
      auto_resume: false,
    };
    const workspace = { spoolDir: tempFolder(), unpackProject: async () => {} };
    await inherit(source, workspace, {
      store,
      outputDir,
      exclude: [],
      rank: 1,
      projectFiles: new Map(),
      signal,
      log() {},
    });
    expect(await filesIn(outputDir)).toEqual({ rng: 'of rank 1' });
  });
});
