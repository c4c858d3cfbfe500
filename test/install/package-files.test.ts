import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { packageFiles } from '../../functions/install/package-files.js';
import { tempFolder } from '../support/temp-folder.js';

const NEEDS: Record<string, object> = { a1: { c: '1' }, b1: { c: '2' }, c1: { a: '1' }, c2: {}, dev1: {} };

/** An installation with Baton in `root`, each package of NEEDS in its folder, and links. */
async function served(root: string, folders: Record<string, string>, links: Record<string, string> = {}) {
  const files = Object.entries(folders).flatMap(([name, folder]) => [
    [`${folder}/package.json`, JSON.stringify({ version: name.at(-1), dependencies: NEEDS[name] })],
    ...['index.js', 'index.d.ts', 'README.md', 'LICENSE.md'].map((file) => [`${folder}/${file}`, name]),
  ]);
  const top = tempFolder({ [`${root}/main.js`]: 'baton', ...Object.fromEntries(files) });
  for (const [path, target] of Object.entries(links)) {
    mkdirSync(dirname(join(top, path)), { recursive: true });
    symlinkSync(join(top, target), join(top, path));
  }
  const found = await packageFiles(join(top, root), { files: ['main.js'], packages: ['b', 'a'] });
  return found.map(({ path, source }) => [path, readFileSync(source, 'utf8')]);
}

it('is the same however the dependencies lie, and has only what is loaded', async () => {
  const at = (modules: string) => ({ a1: `${modules}/a`, b1: `${modules}/b`, dev1: `${modules}/dev` });
  const nested = await served('baton', {
    ...at('baton/node_modules'),
    c1: 'baton/node_modules/c',
    c2: 'baton/node_modules/b/node_modules/c',
  });
  expect(nested.filter(([path]) => !/package.json|LICENSE/.test(path ?? ''))).toEqual([
    ['main.js', 'baton'],
    ['node_modules/a/index.js', 'a1'],
    ['node_modules/b/index.js', 'b1'],
    ['node_modules/b/node_modules/c/index.js', 'c2'],
    ['node_modules/c/index.js', 'c1'],
  ]);
  expect(nested).toContainEqual(['node_modules/a/LICENSE.md', 'a1']);

  const hoisted = { ...at('node_modules'), c1: 'node_modules/a/node_modules/c', c2: 'node_modules/c' };
  expect(await served('node_modules/baton', hoisted)).toEqual(nested);
  const elsewhere = Object.entries(hoisted).map(([name, folder]) => [name, `other/${folder}`]);
  const links = { 'baton/node_modules': 'other/node_modules' };
  expect(await served('baton', Object.fromEntries(elsewhere), links)).toEqual(nested);
});

it('names a dependency that is missing', async () => {
  await expect(served('.', { a1: 'node_modules/a', b1: 'node_modules/b' })).rejects.toThrow(
    /node_modules\/a needs the package c, which is not installed/,
  );
});
