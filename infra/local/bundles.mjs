// The part of the build that joins modules into few files. Paths are relative to the checkout.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'esbuild';

const CLI = 'dist/infra/cli';
const SERVER_BUNDLE = `${CLI}/server-bundle`;
const LICENSES = `${CLI}/bundled-licenses.txt`;
// What nearly every start loads. The other packages stay in node_modules.
const CLIENT_PACKAGES = ['commander', 'p-limit'];
const SERVER_PACKAGES = [...CLIENT_PACKAGES, 'archiver', 'bullmq', 'express', 'ioredis', 'pino', 'zod'];

function dependenciesExcept(bundled) {
  const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  return Object.keys(dependencies).filter((name) => !bundled.includes(name));
}

function bundleDashboard() {
  const page = 'functions/dashboard/page';
  const notice = (name) =>
    `/* Includes ${name}.\n${readFileSync(`node_modules/${name.toLowerCase()}/LICENSE`, 'utf8')}*/\n`;
  return build({
    entryPoints: [`${page}/main.tsx`, `${page}/styles/index.css`].map((path) => ({
      in: path,
      out: 'bundle',
    })),
    outdir: `dist/${page}`,
    bundle: true,
    minify: true,
    format: 'esm',
    banner: { js: notice('Preact') + notice('uPlot'), css: notice('uPlot') },
    metafile: true,
  });
}

/** Loading 30 small modules takes as long as starting Node, so the commands that only call the API get one file. */
function bundleClientCommands() {
  return build({
    entryPoints: [`${CLI}/program.js`],
    outfile: `${CLI}/program-bundle.cjs`,
    bundle: true,
    platform: 'node',
    format: 'cjs',
    external: [
      ...dependenciesExcept(CLIENT_PACKAGES),
      ...['up', 'serve', 'worker', 'doctor'].map((name) => `./${CLI}/commands/${name}.js`),
      './dist/infra/local/*',
    ],
    define: { 'import.meta.url': '__filename' },
    logLevel: 'error',
    metafile: true,
  });
}

/** Baton's modules find Lua, Python and pages beside themselves, so each keeps the URL that it has outside the bundle. */
const keepModuleUrls = {
  name: 'keep-module-urls',
  setup({ onLoad }) {
    onLoad({ filter: /\.js$/ }, ({ path }) => {
      if (relative('dist', path).startsWith('..')) return undefined;
      const url = `new URL(${JSON.stringify(relative(SERVER_BUNDLE, path))}, import.meta.url).href`;
      return { contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', url) };
    });
  },
};

/** archiver's CRC-32 is in JavaScript, and takes three times as long as Node's. */
const nativeCrc32 = {
  name: 'native-crc-32',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^crc-32$/ }, ({ path }) => ({ path, namespace: 'native' }));
    onLoad({ filter: /^crc-32$/, namespace: 'native' }, () => ({
      contents: `import { crc32 } from 'node:zlib';
        // archiver starts from an empty buffer, which counts as 0.
        export default { buf: (bytes, before) => crc32(bytes, before >>> 0) };`,
    }));
  },
};

/** A worker or control plane would spend most of its start on finding and loading a thousand modules. */
function bundleServerCommands() {
  return build({
    entryPoints: [`${CLI}/program.js`],
    outdir: SERVER_BUNDLE,
    bundle: true,
    // What is imported only when needed stays so.
    splitting: true,
    platform: 'node',
    format: 'esm',
    external: dependenciesExcept(SERVER_PACKAGES),
    // CommonJS packages expect these three.
    banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
    define: { __dirname: 'import.meta.dirname', __filename: 'import.meta.filename' },
    plugins: [keepModuleUrls, nativeCrc32],
    logLevel: 'error',
    metafile: true,
  });
}

function licensesOf(bundles) {
  const inputs = bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  const packages = new Set(inputs.flatMap((path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
  return [...packages].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    const texts = files.map((file) => readFileSync(join(folder, file), 'utf8'));
    return [`== ${name} ${version} (${license})`, ...texts].join('\n\n');
  });
}

function packagesImportedBy(outputs) {
  const imported = outputs.flatMap(({ imports }) => imports.map(({ path }) => `${path}/`));
  return dependenciesExcept([]).filter((name) => imported.some((path) => path.startsWith(`${name}/`)));
}

/** Gives the files that it wrote, and the packages that they still load from node_modules. */
export async function writeBundles() {
  const bundles = await Promise.all([bundleDashboard(), bundleClientCommands(), bundleServerCommands()]);
  writeFileSync(LICENSES, licensesOf(bundles.slice(1)).join('\n\n'));
  const outputs = Object.assign({}, ...bundles.map(({ metafile }) => metafile.outputs));
  return { files: [...Object.keys(outputs), LICENSES], packages: packagesImportedBy(Object.values(outputs)) };
}
