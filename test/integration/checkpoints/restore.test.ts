import { randomBytes } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { indexKey, manifestKey, objectsOf, readManifest } from '../../../shared/checkpoint/manifest.js';
import { encodeManifest } from '../../../shared/checkpoint/manifest-format.js';
import { encodePackIndex } from '../../../shared/checkpoint/pack-index.js';
import { randomToken, sha256Hex } from '../../../shared/contracts/ids.js';
import { NewerFormat } from '../../../shared/contracts/stored-format.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { StoreAway } from '../../../shared/storage/store.js';
import {
  directoryStore,
  filesIn,
  flipByte,
  JOB,
  Rig,
  type RigOptions,
  wrapStore,
} from '../../support/checkpoint-rig.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

const { store, root } = await directoryStore();
const objectOf = (id: string, name: string) => join(root, layout.checkpoint(JOB, id), name);

function write(rig: Rig, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(rig.outputDir, path)), { recursive: true });
    writeFileSync(join(rig.outputDir, path), content);
  }
}

/** An attempt that resumes from `parent`, writes some files and completes. */
async function attempt(
  files: Record<string, string | Buffer>,
  parent?: { id: string },
  options?: RigOptions,
) {
  const rig = await (await new Rig(store, options).resume(parent ? [parent.id] : [])).prepare();
  write(rig, files);
  return rig.complete();
}

const some = (names: number[], bytes: number, prefix = 'f') =>
  Object.fromEntries(names.map((n) => [`${prefix}${n}`, randomBytes(bytes)]));
const range = (from: number, to: number) => Array.from({ length: to - from }, (_, n) => from + n);

describe('damage', () => {
  const faults: Record<string, (id: string) => void> = {
    'a flipped byte in a large file': (id) => flipByte(objectOf(id, 'pack-2.zip')),
    'a large pack cut short': (id) => truncateSync(objectOf(id, 'pack-2.zip'), MIB),
    'a missing pack of blocks': (id) => rmSync(objectOf(id, 'pack-2.zip')),
    'a flipped byte in a shared pack': (id) => flipByte(objectOf(id, 'pack-1.zip'), 9),
    'a missing pack': (id) => rmSync(objectOf(id, 'pack-1.zip')),
    'a wrong time in an index': (id) => {
      const index = objectOf(id, 'pack-1.json');
      flipByte(index, readFileSync(index).indexOf(',"size"') - 1);
    },
    'a missing index': (id) => rmSync(objectOf(id, 'pack-1.json')),
    'a flipped byte in the manifest': (id) => flipByte(objectOf(id, 'manifest.json')),
    'a missing manifest': (id) => rmSync(objectOf(id, 'manifest.json')),
  };

  it.each(Object.entries(faults))('falls back from %s, and leaves nothing of it', async (_, fault) => {
    const old = await attempt({ step: '1' });
    const newest = await attempt({ large: randomBytes(2 * MIB), ...some(range(0, 20), 1, 'new/') }, old);
    fault(newest.id);
    const rig = await new Rig(store, { visibleOutputDir: '/same' }).resume([newest.id, old.id]);
    expect(await filesIn(rig.outputDir)).toEqual({ step: '1' });
    expect(rig.restored?.checkpointId).toBe(old.id);
    expect(rig.restored?.warnings[0]).toContain(newest.id);
    expect(rig.lines.join('\n')).toContain(`Fell back to the older checkpoint ${old.id}`);
    await expect(new Rig(store).resume([newest.id])).rejects.toMatchObject({ code: 'checkpoint_damaged' });
  });

  it.each(['../out', 'link/out', 'link'])(
    'is an index that names %s, even with right hashes',
    async (path) => {
      const id = `1-${randomToken()}-1`;
      const facts = { mode: 0o644, mtime_us: 0, size: 0, sha256: sha256Hex('') };
      const { body, index } = encodePackIndex([{ ...facts, path }]);
      const pack = {
        kind: 'shared',
        key: `${id}/pack-1.zip`,
        bytes: 0,
        sha256: facts.sha256,
        index,
      } as const;
      const link = { ...facts, type: 'symlink', path: 'link', target: tempFolder() } as const;
      const manifest = { format: 1, job_id: JOB, id, output_path: '/out', packs: [pack], entries: [link] };
      await store.put(indexKey(JOB, pack), body);
      await store.put(manifestKey(JOB, id), Buffer.concat([...encodeManifest(manifest)]));
      await expect(readManifest(store, JOB, id)).rejects.toThrow(
        /inside the folder|in no folder|a path twice/,
      );
    },
  );

  it('is not an outage: that is waited out', async () => {
    const old = await attempt({ step: '1' });
    const newest = await attempt({ step: '2' }, old);
    let calls = 0;
    const get = (key: string, options = {}) =>
      ++calls % 2 ? Promise.reject(new StoreAway('no route')) : store.get(key, options);
    const rig = await new Rig(wrapStore(store, { get })).resume([newest.id, old.id]);
    expect(await filesIn(rig.outputDir)).toEqual({ step: '2' });
    expect(rig.lines).toEqual(['Waiting to restore the checkpoint: no route']);
  });

  it('is not a newer format: that is refused', async () => {
    const [old, newest] = [await attempt({ step: '1' }), await attempt({ step: '2' })];
    await store.put(manifestKey(JOB, newest.id), Buffer.from('{"format":3,"anything":[]}'));
    await expect(new Rig(store).resume([newest.id, old.id])).rejects.toBeInstanceOf(NewerFormat);
  });
});

describe('a resumed output', () => {
  it('has links that resolve after a move, and nothing from beyond them', async () => {
    const outside = tempFolder({ secret: 'private' });
    const first = await new Rig(store).prepare();
    write(first, { 'saves/3.ckpt': 'three' });
    symlinkSync('saves/3.ckpt', join(first.outputDir, 'last.ckpt'));
    symlinkSync(join(first.outputDir, 'saves/3.ckpt'), join(first.outputDir, 'saves/LATEST'));
    symlinkSync(outside, join(first.outputDir, 'away'));
    const checkpoint = await first.complete();
    rmSync(first.outputDir, { recursive: true });

    const { outputDir, restored } = await new Rig(store).resume([checkpoint.id]);
    expect(checkpoint.files).toBe(1);
    expect(readFileSync(join(outputDir, 'last.ckpt'), 'utf8')).toBe('three');
    expect(readFileSync(join(outputDir, 'saves/LATEST'), 'utf8')).toBe('three');
    expect(readlinkSync(join(outputDir, 'away'))).toBe(outside);
    expect(restored?.warnings).toEqual([expect.stringContaining('absolute paths')]);
  });

  it('names its highest checkpoint folder, and does not warn where the path is the same', async () => {
    const options = { visibleOutputDir: '/job/output' };
    const { id } = await attempt(
      { 'checkpoint-9/a': '', 'checkpoint-10/a': '', 'checkpoint-11': '' },
      undefined,
      options,
    );
    expect((await new Rig(store, options).resume([id])).restored).toMatchObject({
      latestCheckpointFolder: 'checkpoint-10',
      restoredAnything: true,
      warnings: [],
    });
  });

  it("replaces the project's files as the script left them, but not excluded ones", async () => {
    const options = { outputName: '.', checkpoint_exclude: ['*.tmp', 'data/', '/cache/**'] };
    const excluded = { 'data/big': 'd', 'src/a.tmp': 't', 'cache/x/y': 'c' };
    const project = { 'train.py': 'old', removed: 'r', 'src/cache/kept': 'k', ...excluded };
    const first = new Rig(store, options);
    write(first, project);
    await first.prepare();
    write(first, { 'train.py': 'new', 'model.pt': 'm' });
    rmSync(join(first.outputDir, 'removed'));
    const checkpoint = await first.complete();
    const saved = { 'train.py': 'new', 'model.pt': 'm', 'src/cache/kept': 'k' };
    expect(await first.filesOf(checkpoint)).toEqual(saved);

    const second = new Rig(store, options);
    const outside = tempFolder({ victim: 'untouched' });
    write(second, project);
    symlinkSync(join(outside, 'victim'), join(second.outputDir, 'model.pt'));
    await second.resume([checkpoint.id]);
    expect(await filesIn(second.outputDir)).toEqual({ ...saved, ...excluded });
    expect(await filesIn(outside)).toEqual({ victim: 'untouched' });
  });

  it('stores what a setup command changed after the restore', async () => {
    const rig = await new Rig(store).resume([(await attempt({ config: 'old' })).id]);
    write(rig, { config: 'new' });
    await rig.prepare();
    expect(await rig.filesOf(await rig.complete())).toEqual({ config: 'new' });
  });
});

async function bytesPinnedBy(checkpointId: string): Promise<number> {
  const objects = objectsOf(await readManifest(store, JOB, checkpointId));
  const sizes = await Promise.all([...objects].map((key) => store.size(key)));
  return sizes.reduce((sum: number, size) => sum + (size ?? Number.NaN), 0);
}

describe('what a checkpoint costs', () => {
  it('is at most 2% of the bytes when 1% changed', async () => {
    const parent = await attempt({ ...some(range(0, 100), 100 * KIB), large: randomBytes(10_000 * KIB) });
    const { bytes, uploaded_bytes } = await attempt(some([3, 77], 100 * KIB), parent);
    expect(uploaded_bytes / bytes).toBeGreaterThan(0.01);
    expect(uploaded_bytes / bytes).toBeLessThan(0.02);
  });

  it('is so with small files too, time after time, and loses none of them', async () => {
    const rig = await new Rig(store, { checkpoint_mode: 'explicit' }).run('');
    write(rig, some(range(0, 1000), 4 * KIB));
    for (const step of range(0, 12)) {
      write(
        rig,
        some(
          range(0, 10).map((n) => n * 100 + step),
          4 * KIB,
        ),
      );
      writeFileSync(rig.commitFile, '');
      const { bytes, uploaded_bytes } = await rig.untilCommit(step + 1);
      if (step > 0) expect(uploaded_bytes / bytes).toBeLessThan(0.02);
      await until(() => !existsSync(rig.commitFile), 'the commit file to go');
    }
    expect(await rig.filesOf(await rig.complete())).toEqual(await filesIn(rig.outputDir));
  });

  it('does not pin dead bytes or pile up packs when each rotation leaves one small file', async () => {
    let last: Awaited<ReturnType<typeof attempt>> | undefined;
    for (const step of range(0, 25))
      last = await attempt({ model: randomBytes(200 * KIB), [`sample-${step}`]: 'kept' }, last);
    expect(last?.files).toBe(26);
    expect(await bytesPinnedBy(last?.id ?? '')).toBeLessThan(2 * 200 * KIB);
  });

  it('does not either when every save comes before the last upload has ended', async () => {
    let [uploadsAllowed, uploadsBegun] = [0, 0];
    const put: typeof store.put = async (key, ...rest) => {
      uploadsBegun = rig.commits.length + 1;
      await until(() => rig.commits.length < uploadsAllowed, 'the next save');
      return store.put(key, ...rest);
    };
    const rig: Rig = await new Rig(wrapStore(store, { put }), { checkpoint_mode: 'explicit' }).run('');
    for (const step of range(0, 12)) {
      write(rig, { model: randomBytes(200 * KIB), [`sample-${step}`]: 'kept' });
      writeFileSync(rig.commitFile, '');
      await until(() => !existsSync(rig.commitFile), 'the commit file to go');
      uploadsAllowed = step;
      // Until its upload has begun, the next save would replace this one.
      await until(() => uploadsBegun > step, `the upload of save ${step}`);
    }
    uploadsAllowed += 1;
    const last = await rig.untilCommit(12);
    expect(await rig.filesOf(last)).toEqual(await filesIn(rig.outputDir));
    expect(await bytesPinnedBy(last.id)).toBeLessThan(2 * 200 * KIB);
  });
});
