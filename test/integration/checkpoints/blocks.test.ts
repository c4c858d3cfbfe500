import { copyFileSync, linkSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { fileContent } from '../../../functions/artifacts/file-content.js';
import { LONGEST_RUN } from '../../../shared/checkpoint/block-reader.js';
import { manifestKey, packKey, readManifest } from '../../../shared/checkpoint/manifest.js';
import { encodeManifest } from '../../../shared/checkpoint/manifest-format.js';
import { localHeaderBytes } from '../../../shared/checkpoint/pack-directory.js';
import { randomToken, sha256Hex } from '../../../shared/contracts/ids.js';
import { descriptors } from '../../../shared/runtime/descriptors.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { StoreAway } from '../../../shared/storage/store.js';
import { lengthOf } from '../../../shared/storage/streams.js';
import { listFolder } from '../../../workers/checkpoint/files/listing.js';
import { zipOf } from '../../../workers/checkpoint/pack/zip.js';
import { restoreCheckpoint } from '../../../workers/checkpoint/restore/restore-checkpoint.js';
import { directoryStore, flipByte, JOB, Rig, wrapStore } from '../../support/checkpoint-rig.js';
import { tempFolder } from '../../support/temp-folder.js';
import { safetensors, tensor, torchZip } from '../../support/tensor-files.js';

const { store, root } = await directoryStore();
const { signal } = new AbortController();

const layers = (count: number, bytes: number, changed: Record<number, unknown> = {}) =>
  Array.from({ length: count }, (_, n) => tensor([n, changed[n]], bytes + n));

async function hashesIn(folder: string) {
  const paths = [...(await listFolder(folder)).keys()];
  return Object.fromEntries(paths.map((path) => [path, sha256Hex(readFileSync(join(folder, path)))]));
}

/** An attempt that resumes from `parent`, changes its output and completes. Its checkpoint must restore to the same. */
async function attempt(
  change: (path: (name: string) => string) => unknown,
  parent?: { id: string },
  via = store,
) {
  const rig = await (await new Rig(via).resume(parent ? [parent.id] : [])).prepare();
  await change((name) => join(rig.outputDir, name));
  const checkpoint = await rig.complete();
  const copy = await rig.restoredCopy(checkpoint);
  expect(await hashesIn(copy)).toEqual(await hashesIn(rig.outputDir));
  rmSync(copy, { recursive: true });
  return { ...checkpoint, outputDir: rig.outputDir };
}

describe.each(Object.entries({ safetensors, torchZip }))('of a %s file', async (_, fileOf) => {
  const [before, after] = [
    await fileOf(layers(40, 100 * KIB)),
    await fileOf(layers(40, 100 * KIB, { 3: 1, 31: 1 }), 'more'),
  ];
  const first = await attempt((path) => writeFileSync(path('last'), before));

  it('only the tensors that changed are sent, though all have moved', async () => {
    const { uploaded_bytes, bytes, format } = await attempt(
      (path) => writeFileSync(path('last'), after),
      first,
    );
    expect(uploaded_bytes / bytes).toBeGreaterThan(0.05);
    expect(uploaded_bytes / bytes).toBeLessThan(0.06);
    expect(format).toBe(2);
  });

  it.each([copyFileSync, renameSync])('a copy or a rename sends only a manifest', async (copy) => {
    const { uploaded_bytes, id } = await attempt((path) => copy(path('last'), path('best')), first);
    expect(uploaded_bytes).toBe(await store.size(manifestKey(JOB, id)));
    expect(uploaded_bytes).toBeLessThan(0.01 * before.length);
  });

  it('two copies in one save are sent once', async () => {
    const both = await attempt((path) => ['last', 'best'].map((name) => writeFileSync(path(name), before)));
    expect(both.uploaded_bytes).toBeLessThan(1.02 * before.length);
  });

  it('any damage to its header or its end changes only how it is cut', async () => {
    const small = await fileOf(layers(20, 60 * KIB));
    const splice = fc.tuple(
      fc.integer({ min: -1500, max: 1500 }),
      fc.oneof(
        fc.uint8Array({ minLength: 1 }),
        fc.constant(Buffer.from('99')),
        fc.constant(Buffer.alloc(8, 255)),
      ),
    );
    const property = fc.asyncProperty(fc.array(splice, { minLength: 1, maxLength: 30 }), async (splices) => {
      const odd = Buffer.from(small);
      for (const [at, bytes] of splices) Buffer.from(bytes).copy(odd, at < 0 ? odd.length + at : at + 10);
      await attempt((path) => writeFileSync(path('odd'), odd));
    });
    await fc.assert(property, { seed: 2, numRuns: 12 });
  });
});

it('a checkpoint without a large file stays in format 1', async () => {
  const { id, format } = await attempt((path) => writeFileSync(path('model'), tensor(0, MIB - 1)));
  expect([format, (await readManifest(store, JOB, id)).format]).toEqual([1, 1]);
});

it('an outage in the middle of a file costs only the pack that it hit, and a file that grows only its end', async () => {
  const puts: string[] = [];
  const put: typeof store.put = (key, ...rest) => {
    const name = key.split('/').at(-1);
    const isCut = name === 'pack-2.zip' && !puts.includes(name);
    puts.push(name);
    return isCut ? Promise.reject(new StoreAway('cut')) : store.put(key, ...rest);
  };
  const content = tensor('log', 34 * MIB);
  const first = await attempt(
    (path) => writeFileSync(path('data'), content.subarray(0, 33 * MIB)),
    undefined,
    wrapStore(store, { put }),
  );
  expect(puts.sort()).toEqual(['manifest.json', 'pack-1.zip', 'pack-2.zip', 'pack-2.zip', 'pack-3.zip']);
  const { uploaded_bytes } = await attempt((path) => writeFileSync(path('data'), content), first);
  expect(uploaded_bytes).toBeLessThan(2.1 * MIB);
});

it('a block that repeats through a whole file is restored in writes of a bounded size', async () => {
  const writev = vi.spyOn(descriptors, 'writev');
  onTestFinished(() => writev.mockRestore());
  await attempt((path) => writeFileSync(path('zeros'), Buffer.alloc(24 * MIB)));
  const longest = Math.max(...writev.mock.calls.map(([, chunks]) => lengthOf(chunks as Buffer[])));
  expect(longest).toBeGreaterThan(0);
  expect(longest).toBeLessThanOrEqual(LONGEST_RUN);
});

async function packBytesOf({ id }: { id: string }) {
  return (await readManifest(store, JOB, id)).packs.reduce((sum, { bytes }) => sum + bytes, 0);
}

describe('packs that are mostly dead', () => {
  it('stay within twice the model, though each save leaves one tensor behind in its pack', async () => {
    const changed: Record<number, number> = {};
    let last: Awaited<ReturnType<typeof attempt>> | undefined;
    for (let step = 0; step < 12; step++) {
      for (let n = step; n < step + 10; n++) changed[n] = step;
      last = await attempt(
        (path) => writeFileSync(path('model'), safetensors(layers(24, 50 * KIB, changed))),
        last,
      );
      // Without rewriting, they would come to five times.
      expect(await packBytesOf(last)).toBeLessThan(2.5 * last.bytes);
    }
  });

  it('are given up even by a file that never changes again', async () => {
    const all = layers(100, 100 * KIB);
    const full = await attempt((path) => writeFileSync(path('full'), safetensors(all)));
    const exported = await attempt((path) => {
      writeFileSync(path('weights'), safetensors(all.slice(0, 12)));
      rmSync(path('full'));
    }, full);
    expect(await packBytesOf(exported)).toBeGreaterThan(8 * exported.bytes);
    const next = await attempt((path) => writeFileSync(path('note'), 'x'), exported);
    expect(await packBytesOf(next)).toBeLessThan(1.1 * next.bytes);
  });
});

describe('a worker that had the job', async () => {
  const [older, newer] = [
    await torchZip(layers(40, 200 * KIB)),
    await torchZip(layers(40, 200 * KIB, { 7: 1, 8: 1 }), 'more'),
  ];
  const first = await attempt((path) => writeFileSync(path('last'), older));
  const second = await attempt((path) => {
    renameSync(path('last'), path('best'));
    writeFileSync(path('last'), newer);
  }, first);

  /** Restores the second checkpoint, and gives the bytes that this asked of its packs. */
  async function returning(left: string, into = tempFolder()) {
    let fetched = 0;
    const get: typeof store.get = (key, options) => {
      if (options?.range) fetched += options.range.end - options.range.start;
      return store.get(key, options);
    };
    const reuse = { withEarlier: (work) => work([left]) };
    await restoreCheckpoint({
      store: wrapStore(store, { get }),
      jobId: JOB,
      checkpointId: second.id,
      into,
      reuse,
      signal,
    });
    expect(await hashesIn(into)).toEqual(await hashesIn(second.outputDir));
    return fetched;
  }

  it('moves the file that is still wanted, and fetches only the new tensors of the other', async () => {
    const [left, into] = [tempFolder({ last: older }), tempFolder()];
    const { ino } = statSync(join(left, 'last'));
    expect(await returning(left, into)).toBeLessThan(0.06 * newer.length);
    expect(statSync(join(into, 'best'))).toMatchObject({
      ino,
      mtimeMs: expect.closeTo(statSync(join(second.outputDir, 'best')).mtimeMs, 1),
    });
  });

  it('fetches a block that has been damaged on its disk', async () => {
    const left = tempFolder({ a: older, b: newer });
    expect(await returning(tempFolder({ a: older, b: newer }))).toBe(0);
    for (const name of ['a', 'b']) flipByte(join(left, name));
    expect(await returning(left)).toSatisfy((bytes: number) => bytes > 200 * KIB && bytes < 201 * KIB);
  });

  it('says how much it reused, and leaves out what it downloaded meanwhile', async () => {
    const reuse = { withEarlier: (work) => work([tempFolder({ last: older })]) };
    const onReused = vi.fn();
    await restoreCheckpoint({
      store,
      jobId: JOB,
      checkpointId: second.id,
      into: tempFolder(),
      reuse,
      onReused,
      signal,
    });
    const [[reused, all]] = onReused.mock.calls;
    expect(all).toBe(older.length + newer.length);
    expect((all - reused) / newer.length).toBeCloseTo(0.05, 2);
  });

  it('takes nothing from a file that has another name', async () => {
    const left = tempFolder({ last: older });
    linkSync(join(left, 'last'), join(tempFolder(), 'cached'));
    expect(await returning(left)).toBeGreaterThan(older.length);
  });
});

describe('a large file in format 1', async () => {
  const [id, content] = [`1-${randomToken()}-1`, tensor('old', 9 * MIB)];
  const zip = Buffer.concat(await zipOf([{ name: 'old', content }]));
  const pack = { kind: 'single', key: `${id}/pack-1.zip`, bytes: zip.length, offset: localHeaderBytes(zip) };
  const facts = {
    path: 'old',
    mode: 0o644,
    mtime_us: 1e15,
    size: content.length,
    sha256: sha256Hex(content),
  };
  const entries = [{ ...facts, type: 'file', pack: 0, member: 0 }];
  await store.put(packKey(JOB, pack), zip);
  await store.put(manifestKey(JOB, id), [
    ...encodeManifest({ format: 1, job_id: JOB, id, output_path: '/out', packs: [pack], entries }),
  ]);

  it('is restored, and stays where it is beside new blocks, from where any part of either can be read', async () => {
    const next = await attempt((path) => writeFileSync(path('new'), content.toReversed()), { id });
    expect(next.uploaded_bytes).toBeLessThan(10 * MIB);
    const manifest = await readManifest(store, JOB, next.id);
    expect(manifest.entries).toHaveLength(2);
    for (const entry of manifest.entries) {
      const whole = readFileSync(join(next.outputDir, entry.path));
      for (const [start, end] of [
        [0, 9 * MIB],
        [5, 6],
        [4 * MIB, 8 * MIB],
        [4 * MIB - 1, 8 * MIB + 1],
      ]) {
        const part = await buffer(fileContent({ store, manifest, signal }, entry, { start, end }));
        expect(part.equals(whole.subarray(start, end)), `${entry.path} from ${start}`).toBe(true);
      }
    }
  });

  it('is verified', async () => {
    flipByte(join(root, packKey(JOB, pack)));
    await expect(new Rig(store).resume([id])).rejects.toMatchObject({ code: 'checkpoint_damaged' });
  });
});
