import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { streamArtifact } from '../../../functions/artifacts/artifact.js';
import { CheckpointDamaged, readManifest } from '../../../shared/checkpoint/manifest.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { MIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { onLinux } from '../../support/abilities.js';
import { directoryStore, filesIn, flipByte, JOB, Rig } from '../../support/checkpoint-rig.js';
import { tempFolder } from '../../support/temp-folder.js';

const { store, root } = await directoryStore();
const below = (folder: Buffer, name: Buffer) => Buffer.concat([folder, Buffer.from('/'), name]);

type Tree = { name: Buffer; mode: number; mtime: number; content: Buffer | { link: Buffer } | Tree }[];

const awkward = [
  'a\\b',
  'c:d',
  '..dots',
  ' ',
  'line\nbreak',
  '-rf',
  '模型😀',
  '\uFEFFbom',
  '\uFFFD',
  '__proto__',
  'x'.repeat(255),
];
const names = fc
  .oneof(
    fc.constantFrom(...awkward).map((name) => Buffer.from(name)),
    fc.uint8Array({ minLength: 1, maxLength: 6, min: 1 }).map((bytes) => Buffer.from(bytes)),
  )
  .filter((name) => !name.includes('/') && !/^\.\.?$/.test(name.toString()));
const contents = fc.oneof(
  { weight: 12, arbitrary: fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes)) },
  fc.constant(Buffer.from('PK\x07\x08PK\x05\x06')),
  fc.integer({ min: -1, max: 1 }).map((extra) => Buffer.alloc(MIB + extra, `weights${extra}`)),
);
function trees(depth: number): fc.Arbitrary<Tree> {
  const node = fc.record({
    name: names,
    mode: fc.constantFrom(0o755, 0o700, 0o555, 0o777),
    mtime: fc.integer({ min: -1e9, max: 1.7e9 }).map((seconds) => seconds + 0.123456),
    content: fc.oneof(
      contents,
      contents,
      fc.record({ link: names }),
      ...(depth > 0 ? [trees(depth - 1)] : []),
    ),
  });
  return fc.uniqueArray(node, { maxLength: 5, selector: ({ name }) => name.toString('hex') });
}

function plant(folder: Buffer, tree: Tree) {
  for (const { name, mode, mtime, content } of tree) {
    const path = below(folder, name);
    if (fs.lstatSync(path, { throwIfNoEntry: false })) continue;
    if ('link' in content) fs.symlinkSync(content.link, path);
    else {
      if (Buffer.isBuffer(content)) fs.writeFileSync(path, content);
      else {
        fs.mkdirSync(path);
        plant(path, content);
      }
      fs.chmodSync(path, mode);
    }
    fs.lutimesSync(path, String(mtime), String(mtime));
  }
}

/** Written without the product's own listing, so that the two cannot share a mistake. */
function describeTree(folder: Buffer, withTimes: boolean): unknown[] {
  return fs
    .readdirSync(folder, 'buffer')
    .sort(Buffer.compare)
    .map((name) => {
      const path = below(folder, name);
      const stats = fs.lstatSync(path, { bigint: true });
      const content = stats.isDirectory()
        ? describeTree(path, withTimes)
        : sha256Hex(stats.isFile() ? fs.readFileSync(path) : fs.readlinkSync(path, 'buffer'));
      return [name.toString('latin1'), stats.mode, withTimes && stats.mtimeNs / 1000n, content];
    });
}
const treeIn = (folder: string, withTimes = true) => describeTree(Buffer.from(folder), withTimes);

async function download(id: string, format: 'tar.gz' | 'zip') {
  const file = join(tempFolder(), `artifact.${format}`);
  const manifest = await readManifest(store, JOB, id);
  const { signal } = new AbortController();
  const artifact = streamArtifact({ store, jobId: JOB, manifest, format, signal });
  return { file, error: await pipeline(artifact, fs.createWriteStream(file)).catch((error) => error) };
}

async function unpacked(id: string, format: 'tar.gz' | 'zip') {
  const { file, error } = await download(id, format);
  expect(error).toBeUndefined();
  const cwd = tempFolder();
  if (format === 'zip') execFileSync('unzip', ['-q', file], { cwd });
  else execFileSync('tar', ['-xpzf', file], { cwd });
  return cwd;
}

/** Enough files for their pack to get an index. */
const crowds = fc.uniqueArray(
  fc.record({ name: names, mode: fc.constantFrom(0o644, 0o400), mtime: fc.nat(1.7e9), content: contents }),
  { minLength: 25, maxLength: 40, selector: ({ name }) => name.toString('hex') },
);

/** Deletes about a quarter of what is directly in the folder and is not a folder. */
function thinOut(folder: Buffer, phase: number) {
  for (const [position, name] of fs.readdirSync(folder, 'buffer').sort(Buffer.compare).entries()) {
    const path = below(folder, name);
    if (position % 4 === phase && !fs.lstatSync(path).isDirectory()) fs.unlinkSync(path);
  }
}

it.runIf(onLinux())('any folder tree survives a checkpoint, a resume and a download', async () => {
  const property = fc.asyncProperty(
    fc.oneof(trees(2), trees(2), crowds),
    trees(1),
    fc.nat(3),
    async (tree, more, phase) => {
      const first = await new Rig(store).prepare();
      plant(Buffer.from(first.outputDir), tree);
      const second = await new Rig(store).resume([(await first.complete()).id]);
      expect(treeIn(second.outputDir)).toEqual(treeIn(first.outputDir));

      await second.prepare();
      thinOut(Buffer.from(second.outputDir), phase);
      plant(Buffer.from(second.outputDir), more);
      const final = await second.complete();
      expect(treeIn(await second.restoredCopy(final))).toEqual(treeIn(second.outputDir));
      expect(treeIn(await unpacked(final.id, 'tar.gz'), false)).toEqual(treeIn(second.outputDir, false));
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 45 });
});

describe('archives', async () => {
  const rig = await new Rig(store).prepare();
  const files = {
    'weights.bin': randomBytes(9 * MIB),
    'train.log': 'the same line\n'.repeat(300_000),
    'epoch:3/modèle.pt': 'small',
    empty: '',
  };
  fs.cpSync(tempFolder(files), rig.outputDir, { recursive: true });
  fs.mkdirSync(join(rig.outputDir, 'nothing'));
  fs.symlinkSync('weights.bin', join(rig.outputDir, 'last'));
  const { id } = await rig.complete();
  const packs = (await readManifest(store, JOB, id)).packs.map(({ key }) =>
    join(root, layout.checkpointsOf(JOB), key),
  );

  it.each(['tar.gz', 'zip'] as const)('an artifact in %s opens with the usual tool', async (format) => {
    expect(treeIn(await unpacked(id, format), false)).toEqual(treeIn(rig.outputDir, false));
  });

  it('a tar.gz deflates text', async () => {
    expect(fs.statSync((await download(id, 'tar.gz')).file).size).toBeLessThan(10.5 * MIB);
  });

  it("the manual's commands recover the files without Baton, also those in an earlier checkpoint's packs", async () => {
    const next = await (await new Rig(store).resume([id])).prepare();
    fs.renameSync(join(next.outputDir, 'train.log'), join(next.outputDir, 'epoch:3/old log'));
    fs.copyFileSync(join(next.outputDir, 'weights.bin'), join(next.outputDir, 'nothing/best.bin'));
    flipByte(join(next.outputDir, 'weights.bin'));
    const env = { ...process.env, ID: (await next.complete()).id };
    const manual = fs.readFileSync('docs/checkpoints.md', 'utf8');
    const [, commands] = /### Recovering files without Baton.*?```sh\n(.*?)```/s.exec(manual) ?? [];
    const cwd = tempFolder();
    fs.symlinkSync(join(root, layout.checkpointsOf(JOB)), join(cwd, 'checkpoints'));
    execFileSync('bash', ['-ec', commands], { cwd, env });
    const hashes = async (folder: string) =>
      Object.entries(await filesIn(folder))
        .map(([path, text]) => [path, sha256Hex(text)])
        .sort();
    expect(await hashes(join(cwd, 'recovered'))).toEqual(await hashes(next.outputDir));
  });

  it.each(['tar.gz', 'zip'] as const)('damage breaks a download in %s visibly', async (format) => {
    const weights = packs.find((pack) => fs.statSync(pack).size > 9 * MIB) as string;
    flipByte(weights);
    const { file, error } = await download(id, format);
    flipByte(weights);
    expect(error).toBeInstanceOf(CheckpointDamaged);
    expect(spawnSync(format === 'zip' ? 'unzip' : 'gzip', ['-t', file]).status).toBeGreaterThan(0);
  });
});
