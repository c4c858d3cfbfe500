import { readdirSync, readlinkSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, it } from 'vitest';
import { unpackArtifact } from '../../shared/client/unpack-artifact.js';
import { tarOf } from '../support/archives.js';
import { tempFolder } from '../support/temp-folder.js';

function unpack(archive: Buffer) {
  const [parent, warnings] = [tempFolder(), [] as string[]];
  const folder = join(parent, 'out');
  const done = unpackArtifact(Readable.from([archive]), folder, (message) => warnings.push(message));
  return { parent, folder, warnings, done };
}

it.each(['../escaped', 'a/../../escaped', 'ABSOLUTE/escaped'])('refuses the path %s', async (path) => {
  const outside = tempFolder();
  const { parent, done } = unpack(tarOf({ [path.replace('ABSOLUTE', outside)]: 'x' }));
  await expect(done).rejects.toThrow(/no name for a file in a folder/);
  expect([readdirSync(parent), readdirSync(outside)]).toEqual([['out'], []]);
});

it('writes nothing through a link, and makes no hard link', async () => {
  const outside = tempFolder();
  await unpack(tarOf({ door: { link: outside }, 'door/escaped': 'x' })).done;
  expect(readdirSync(outside)).toEqual([]);
  await expect(unpack(tarOf({ hard: { hardLink: '../x' } })).done).rejects.toThrow(/no checkpoint holds/);
});

it('leaves out the links that lead outside, also by way of another, and says so', async () => {
  const { folder, warnings, done } = unpack(
    tarOf({
      'a/up': { link: '..' },
      'a/around': { link: '../a/../a/missing' },
      absolute: { link: tempFolder() },
      above: { link: '../x' },
      indirect: { link: 'a/up/..' },
    }),
  );
  await done;
  expect(readdirSync(folder)).toEqual(['a']);
  expect(readlinkSync(join(folder, 'a/around'))).toBe('../a/../a/missing');
  expect(warnings.map((warning) => /"(\w+)" was left out/.exec(warning)?.[1])).toEqual([
    'absolute',
    'above',
    'indirect',
  ]);
});

it('keeps a file executable, and a read-only folder removable', async () => {
  const { folder, done } = unpack(tarOf({ 'bin/run': { mode: 0o4700 }, 'bin/': { mode: 0o500 } }));
  await done;
  expect(['bin/run', 'bin'].map((path) => statSync(join(folder, path)).mode & 0o7777)).toEqual([
    0o700, 0o700,
  ]);
});

it('says that an archive without its end is damaged', async () => {
  const archive = tarOf({ weights: { zeros: 8 << 20 } });
  await expect(unpack(archive.subarray(0, archive.length >> 1)).done).rejects.toThrow(/download is damaged/);
});
