// Makes a checkout runnable: installs its dependencies if they are missing, and compiles dist/.
// Plain JavaScript, because it runs before anything is compiled.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('../..', import.meta.url)));

const LOCK = 'npm-shrinkwrap.json';
const STAMP = 'dist/.sources';
// What a head hands to the machines that install from it.
const FOR_NODES = 'dist/for-nodes.json';
const ASSET = /\.(lua|py|sh|html|css|svg)$/;

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

function run(command, ...args) {
  // Onto stderr: the stdout of `npm start` and `npm pack` belongs to them.
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2] });
  return status ?? 1;
}

function hasDependencies() {
  const { packages } = readJson(LOCK);
  return Object.keys({ ...packages[''].dependencies, ...packages[''].devDependencies }).every((name) => {
    const manifest = `node_modules/${name}/package.json`;
    return existsSync(manifest) && readJson(manifest).version === packages[`node_modules/${name}`].version;
  });
}

function filesIn(folder) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesIn(join(folder, entry.name)) : [join(folder, entry.name)],
  );
}

if (!hasDependencies()) {
  console.error('Installing dependencies...');
  // The flags undo what `npm install -g` and `npm pack --dry-run` pass down to their scripts.
  const here = ['--global=false', '--location=project', '--dry-run=false', `--prefix=${process.cwd()}`];
  const status = run('npm', 'ci', ...here, '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
  if (status !== 0) process.exit(status);
}

// pip installs the Python client from where it lies, so it is no part of a build.
const sources = ['functions', 'infra', 'shared', 'workers']
  .flatMap(filesIn)
  .filter((path) => !path.startsWith('infra/python/'));
const hash = createHash('sha256');
for (const path of [...sources, 'tsconfig.json', LOCK]) hash.update(path).update(readFileSync(path));
const digest = hash.digest('hex');

if (!existsSync(STAMP) || readFileSync(STAMP, 'utf8') !== digest) {
  rmSync('dist', { recursive: true, force: true });
  process.exitCode = run('node_modules/.bin/tsc');
  // infra/deploy is shipped where it lies.
  const assets = sources.filter((name) => ASSET.test(name) && !name.startsWith('infra/deploy/'));
  for (const path of assets) cpSync(path, join('dist', path));
  // Imported late, as esbuild may only just have been installed.
  const bundled = await (await import('./bundles.mjs')).writeBundles();
  const main = readJson('package.json').bin.baton;
  chmodSync(main, 0o755);
  const files = [
    'package.json',
    FOR_NODES,
    main,
    ...bundled.files,
    ...assets.map((path) => join('dist', path)),
  ];
  // Only a head shows Bull Board, whose packages have three times as many files as all the rest.
  const packages = bundled.packages.filter((name) => !name.startsWith('@bull-board/'));
  writeFileSync(FOR_NODES, JSON.stringify({ sources: digest, files: files.sort(), packages }));
  if (process.exitCode === 0) writeFileSync(STAMP, digest);
}
