import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { indexProject } from '../../functions/projects/project-index.js';
import { StoredProject } from '../../functions/projects/stored-project.js';
import { readArchive } from '../../shared/archives/read-archive.js';
import { loadSettings } from '../../shared/config/settings.js';
import { sha256Hex } from '../../shared/contracts/ids.js';
import { openStore } from '../../shared/storage/open-store.js';
import { DiskBudget } from '../../workers/inputs/transfer/input-lost.js';
import { unpack } from '../../workers/inputs/unpack.js';
import { tarOf, zipOf } from '../support/archives.js';
import { dataFolder, tempFolder } from '../support/temp-folder.js';

const { signal } = new AbortController();
const store = await openStore(pathToFileURL(dataFolder()).href, loadSettings({}));

async function shownToReviewer(archive: Buffer): Promise<Record<string, string>> {
  const key = sha256Hex(archive);
  await store.put(key, archive);
  const project = new StoredProject(store, { key, filename: 'project', bytes: archive.length });
  const shown: Record<string, string> = {};
  for (const file of await project.files()) shown[file.path] = await text(project.content(file, signal));
  return shown;
}

async function unpackedOnWorker(archive: Buffer): Promise<Record<string, string>> {
  const [into, budget] = [tempFolder(), new DiskBudget(async () => 1e9)];
  await unpack(join(tempFolder({ archive }), 'archive'), { into, budget, signal });
  const files = readdirSync(into, { recursive: true, withFileTypes: true }).filter((file) => file.isFile());
  const paths = files.map((file) => join(file.parentPath, file.name));
  return Object.fromEntries(paths.map((path) => [relative(into, path), readFileSync(path, 'utf8')]));
}

const twice = { 'train.py': 'first', 'src/': '', 'src//a.py': 'a', './train.py': 'second', '._train.py': '' };
const throughLink = { 'train.py': 'first', other: { hardLink: 'train.py' }, './other': 'second' };

test.each([
  ['a zip that writes a path twice', () => zipOf(twice)],
  ['a Zip64 of stored files', () => zipOf(twice, { zip64: true, stored: true })],
  ['a tar.gz that writes a path twice', () => tarOf(twice)],
  ['a plain tar that writes through a hard link', () => tarOf(throughLink, '')],
])('a reviewer reads what a worker would run, of %s', async (_, make) => {
  const archive = make();
  const shown = await shownToReviewer(archive);
  expect(shown).toEqual(await unpackedOnWorker(archive));
  expect(shown['train.py']).toBe('second');
});

test.each([
  ['is cut short', () => tarOf({ 'a.py': { zeros: 5000 } }, '').subarray(0, 4000), /damaged/],
  ['is no archive', () => Buffer.from('print(1)'), /neither zip nor tar/],
  ['is empty', () => Buffer.alloc(0), /neither zip nor tar/],
  ['leaves its folder', () => zipOf({ '../a.py': 'a' }), /escapes its folder/],
  ['is gzipped twice', () => gzipSync(tarOf({ 'a.py': 'a' })), /once gzipped/],
])('a project that %s is not shown', async (_, make, message) => {
  await expect(shownToReviewer(make())).rejects.toMatchObject({
    status: 422,
    message: expect.stringMatching(message),
  });
});

test('listing stops at a bound on inflated bytes, and on entries', async () => {
  const archive = tarOf({ zeros: { zeros: 2 ** 22 } });
  const source = {
    size: archive.length,
    read: async () => archive,
    stream: async () => Readable.from([archive]),
  };
  await expect(indexProject(readArchive(source, { mostInflatedBytes: 2 ** 20 }))).rejects.toThrow(
    'more than 1 MiB',
  );
  async function* endless() {
    for (;;) yield { kind: 'folder', name: 'a' } as const;
  }
  await expect(indexProject(endless())).rejects.toThrow('more than 100,000 entries');
});
