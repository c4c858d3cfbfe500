import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { cleanEnv } from '../support/baton.js';
import { tempFolder } from '../support/temp-folder.js';
import { TestProcess } from '../support/test-process.js';

const checkout = process.cwd();
// As in a user's shell: without what npm and vitest pass down, and without the checkout's own tools.
const env = {
  ...Object.fromEntries(
    Object.entries(cleanEnv()).filter(([name]) => !/^(npm_(?!config_(registry|cache))|NODE_ENV)/.test(name)),
  ),
  PATH: process.env.PATH?.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

async function run(cwd: string, argv: string[], more = {}) {
  const child = new TestProcess(argv.join(' '), argv, { cwd, env: { ...env, ...more } });
  expect((await child.exited).code, child.output.slice(-3000)).toBe(0);
  return child.stdout;
}

async function expectWorkingInstall(baton: string, packageFolder: string) {
  const cwd = tempFolder({ 'train.py': 'print("trained")' });
  const up = new TestProcess('up', [baton, 'up', '--data-dir', 'data', '--port', '0'], { cwd, env });
  const [, url = ''] = await up.untilOutput(/Baton is ready at (\S+) with/);
  expect(await run(cwd, [baton, 'run', '--url', url, 'train.py'])).toBe('trained\n');
  for (const path of ['/', '/assets/bundle.js', '/admin/queues'])
    expect((await fetch(url + path)).status, path).toBe(200);
  const script = await (await fetch(`${url}/install.sh`)).text();
  const forNode = { BATON_JOIN_URL: url, BATON_INSTALL_DIR: tempFolder() };
  const launcher = await run(cwd, ['sh', '-c', script, 'install.sh', '--install-only'], forNode);
  const worker = new TestProcess('worker', [launcher.trim(), 'worker', '--join', url, '--work-dir', 'work'], {
    cwd,
    env,
  });
  await worker.untilOutput(/is ready for jobs/);
  expect((await worker.terminate()).code).toBe(0);
  expect((await up.terminate()).code).toBe(0);

  // Newer releases of the AWS SDK's parts drop Node 20, and npm reads a shrinkwrap only from a registry.
  // So they are bundled, in the versions that were tested.
  const tested = JSON.parse(readFileSync('npm-shrinkwrap.json', 'utf8')).packages;
  const versionAt = (path: string) =>
    JSON.parse(readFileSync(join(packageFolder, path, 'package.json'), 'utf8')).version;
  for (const path of Object.keys(tested).filter((each) => /@aws|@smithy/.test(each))) {
    expect(versionAt(path), path).toBe(tested[path].version);
  }
}

it('names no registry in its shrinkwrap', () => {
  expect(readFileSync('npm-shrinkwrap.json', 'utf8')).not.toContain('"resolved"');
});

it.concurrent.each([
  [
    'the tarball',
    async (folder: string) =>
      join(folder, (await run(checkout, ['npm', 'pack', '-s', '--pack-destination', folder])).trim()),
  ],
  ['a git URL', async () => `git+file://${checkout}`],
])('installs from %s', async (_, source) => {
  const prefix = tempFolder();
  await run(prefix, [
    'npm',
    'install',
    '-g',
    '--prefix',
    prefix,
    '--no-audit',
    '--no-fund',
    await source(prefix),
  ]);
  await expectWorkingInstall(join(prefix, 'bin/baton'), join(prefix, 'lib/node_modules/baton-grid'));
});

it('runs the demo in a fresh clone', async () => {
  const clone = tempFolder();
  await run(clone, ['git', 'clone', '-q', checkout, '.']);
  expect(existsSync(join(clone, 'node_modules'))).toBe(false);
  const output = await run(clone, ['npm', 'run', 'demo'], { BATON_WORK_DIR: tempFolder() });
  expect(output).toMatch(/attempt 1 on local-\d: lost.*The weights are identical/s);
});
