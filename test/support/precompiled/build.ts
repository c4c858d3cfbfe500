// The tests start some 500 Node processes, which would spend a fifth of the run on loading the same code.
// So that code is joined and compiled once for each build: the sources for test files, and the server bundle for clusters.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';

const HERE = import.meta.dirname;
export const BUILT = join(HERE, 'built');
const STAMP = join(BUILT, 'stamp');
/** These look for files of their own, or for packages that are not installed, or are seldom loaded. */
const LEFT_OUT_PACKAGES = /^(@aws-sdk\/|@smithy\/|@bull-board\/)/;
/** A program, a module that imports by computed names, and what runs in a browser. */
const LEFT_OUT_SOURCES = /^infra\/cli\/(main|program)\.ts$|^functions\/dashboard\/page\/|\.d\.ts$/;

const PACKAGES = Object.keys(JSON.parse(readFileSync('package.json', 'utf8')).dependencies);

function filesIn(folder: string): string[] {
  return readdirSync(folder, { recursive: true }).map((path) => `${folder}/${path}`);
}

/** Modules find Lua, Python and pages beside themselves. */
const keepModulePaths: Plugin = {
  name: 'keep-module-paths',
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$|\/server-bundle\// }, ({ path }) => {
      const meta = { url: pathToFileURL(path).href, dirname: dirname(path), filename: path };
      const contents = readFileSync(path, 'utf8').replace(
        /import\.meta\.(url|dirname|filename)/g,
        (_, field) => JSON.stringify(meta[field]),
      );
      return { contents, loader: path.endsWith('.ts') ? 'ts' : 'js' };
    });
  },
};

/** `ids` are packages, and paths from the checkout. */
async function writeBundle(name: string, ids: string[], sourcemap: boolean): Promise<void> {
  const imports = ids.map((id) => `'${id}': () => import('${PACKAGES.includes(id) ? id : `./${id}`}')`);
  const outfile = join(BUILT, `${name}.cjs`);
  await build({
    stdin: { contents: `export default {${imports}}`, resolveDir: resolve() },
    outfile,
    bundle: true,
    platform: 'node',
    format: 'cjs',
    // A cached script cannot import, so these are required.
    external: PACKAGES.filter((each) => LEFT_OUT_PACKAGES.test(each)),
    supported: { 'dynamic-import': false },
    banner: { js: '(function (module, require, __dirname) { "use strict";' },
    footer: { js: '})' },
    minifyWhitespace: true,
    lineLimit: 200,
    sourcemap,
    sourcesContent: false,
    plugins: [keepModulePaths],
    logLevel: 'error',
  });
  // ASCII loads fastest, and esbuild leaves other characters in regular expressions.
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  writeFileSync(outfile, readFileSync(outfile, 'utf8').replace(/[\u0080-\uffff]/g, escaped));
  execFileSync(process.execPath, [join(HERE, 'load.cjs'), name], { stdio: 'inherit' });
}

/** Call it after the build. A build with a type error has no digest, and is joined anew each time. */
export async function precompile(): Promise<void> {
  const digest = existsSync('dist/.sources') ? readFileSync('dist/.sources', 'utf8') : Math.random();
  const stamp = [digest, process.version, HERE, readFileSync(join(HERE, 'build.ts'), 'utf8')].join('\n');
  if (existsSync(STAMP) && readFileSync(STAMP, 'utf8') === stamp) return;
  rmSync(BUILT, { recursive: true, force: true });
  mkdirSync(BUILT);
  const sources = ['functions', 'infra', 'shared', 'workers']
    .flatMap(filesIn)
    .filter((path) => path.endsWith('.ts') && !LEFT_OUT_SOURCES.test(path));
  await writeBundle(
    'sources',
    [...sources, ...PACKAGES.filter((name) => !LEFT_OUT_PACKAGES.test(name))],
    true,
  );
  await writeBundle('server', filesIn('dist/infra/cli/server-bundle'), false);
  writeFileSync(STAMP, stamp);
}
