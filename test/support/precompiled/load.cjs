// Runs a bundle in built/ from V8's cache of its compiled code. Node 20 keeps no such cache itself.
const { existsSync, readFileSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { Script } = require('node:vm');

const scripts = new Map();
const pathOf = (name) => join(__dirname, 'built', name);

function scriptOf(name) {
  if (!scripts.has(name)) {
    const [filename, cache] = [pathOf(`${name}.cjs`), pathOf(`${name}.cache`)];
    const cachedData = existsSync(cache) ? readFileSync(cache) : undefined;
    scripts.set(name, new Script(readFileSync(filename, 'latin1'), { filename, cachedData }));
  }
  return scripts.get(name);
}

/** Gives a function for each of the bundle's modules, which imports it. Each call starts with none loaded. */
function loadBundle(name) {
  const bundle = {};
  scriptOf(name).runInThisContext()(bundle, require, join(__dirname, 'built'));
  return bundle.exports.default;
}

/** V8 compiles a function when it first runs, so this loads every module. It notes their exports on the way. */
async function writeCache(name) {
  const exported = {};
  for (const [id, load] of Object.entries(loadBundle(name))) exported[id] = Object.keys(await load());
  writeFileSync(pathOf(`${name}.json`), JSON.stringify(exported));
  writeFileSync(pathOf(`${name}.cache`), scriptOf(name).createCachedData());
}

module.exports = { loadBundle };
if (require.main === module) writeCache(process.argv[2]).then(() => process.exit());
