import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { Plugin } from 'vitest/config';
import { BUILT } from './build.js';

const VIRTUAL = '\0precompiled:';
const MODULES = join(import.meta.dirname, 'modules.ts');

/** Has a test's imports of the sources, and of the packages that they use, come from the bundle. */
export function precompiledSources(): Plugin {
  let exported: Record<string, string[]> | undefined;
  // Read late: the global set-up writes it.
  const exportsOf = (id: string) => {
    exported ??= JSON.parse(readFileSync(join(BUILT, 'sources.json'), 'utf8'));
    return exported?.[id];
  };
  const isForTests = (environment: { name: string }) => environment.name === 'ssr';
  return {
    name: 'precompiled-sources',
    enforce: 'pre',
    applyToEnvironment: isForTests,
    // A test and the sources must share one copy of a package's classes.
    resolveId: (id) => (exportsOf(id) ? VIRTUAL + id : null),
    load(path) {
      const id = path.startsWith(VIRTUAL) ? path.slice(VIRTUAL.length) : relative('.', path);
      const names = exportsOf(id);
      if (!names) return null;
      return `import { modules } from ${JSON.stringify(MODULES)};
        const { ${names.map((name, index) => `'${name}': $${index}`)} } = await modules['${id}']();
        export { ${names.map((name, index) => `$${index} as ${name}`)} };`;
    },
  };
}
