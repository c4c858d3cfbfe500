import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

// Biome keeps the order of the main folders. This covers the rest: folders of one rank, new ones, and subfolders.
const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const RELATIVE_IMPORT = /(?:from|import)\s*\(?'(\.[^']+)'/g;

type Import = [from: string, to: string];

function importsIn(side: string): Import[] {
  return readdirSync(join(ROOT, side), { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.tsx?$/.test(name))
    .map((name) => `${side}/${name}`)
    .flatMap((file) =>
      [...readFileSync(join(ROOT, file), 'utf8').matchAll(RELATIVE_IMPORT)].map(
        ([, target]): Import => [file, posix.join(file, '..', target)],
      ),
    );
}

/** The folders that an import crosses between: two siblings, or a folder and one right inside it. */
function crossingOf(files: Import): Import[] {
  const [from, to] = files.map((file) => posix.dirname(file).split('/'));
  const depth = [...from, ''].findIndex((name, index) => name !== to[index]) + 1;
  const [left, entered] = [from, to].map((names) => names.slice(0, depth).join('/'));
  return left === entered ? [] : [[left, entered]];
}

function onCycles(imports: Import[]): Import[] {
  const edges = imports.flatMap(crossingOf);
  const leadsBack = ([from, to]: Import): boolean => {
    const reached = new Set([to]);
    for (const folder of reached) for (const [a, b] of edges) if (a === folder) reached.add(b);
    return reached.has(from);
  };
  return imports.filter((each) => crossingOf(each).some(leadsBack));
}

test('no folders import each other, directly or through others', () => {
  const imports = ['shared', 'functions', 'workers', 'infra'].flatMap(importsIn);
  expect(imports).not.toEqual([]);
  expect(onCycles(imports)).toEqual([]);
});

test('a cycle through three folders is found, whichever of their files make it', () => {
  const cycle: Import[] = [
    ['top/a/deep/one.ts', 'top/b/one.js'],
    ['top/b/two.ts', 'top/c/one.js'],
    ['top/c/two.ts', 'top/a/two.js'],
  ];
  expect(onCycles([...cycle, ['top/a/one.ts', 'top/d/one.js']])).toEqual(cycle);
});

test('a cycle between a folder and one inside it is found', () => {
  const cycle: Import[] = [
    ['top/one.ts', 'top/a/one.js'],
    ['top/a/deep/one.ts', 'top/two.js'],
  ];
  expect(onCycles([...cycle, ['top/one.ts', 'top/two.js']])).toEqual(cycle);
});
