import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';

export interface PackageFile {
  /** Where it lies on a node, below the package's folder. */
  path: string;
  /** Where it lies here. */
  source: string;
}

interface Dependency {
  source: string;
  version: string;
  needs: string[];
}

// Types, source maps, manuals, and machine code for another runtime than Node.
const NEVER_LOADED = /^(?!licen[cs]e|notice).*\.([cm]?ts|map|md|bare)$/i;
// The AWS SDK has each module a second time, for bundlers.
const FOR_BUNDLERS = /node_modules\/@(aws-sdk|smithy)\/[^/]+\/dist-es$/;

/** The package that Node would load under `name` from the folder `from`. */
async function findDependency(name: string, from: string): Promise<Dependency> {
  for (let folder = from; ; folder = dirname(folder)) {
    const source = await realpath(join(folder, 'node_modules', name)).catch(() => undefined);
    if (source) {
      const { version, dependencies = {} } = JSON.parse(await readFile(join(source, 'package.json'), 'utf8'));
      return { source, version, needs: Object.keys(dependencies) };
    }
    if (folder === dirname(folder))
      throw new Error(`${from} needs the package ${name}, which is not installed`);
  }
}

/**
 * The packages `names` and all that they need, each by its folder on a node. That folder depends only on names and
 * versions, and not on how a package manager has nested, hoisted or linked them here.
 */
async function placeDependencies(root: string, names: string[]): Promise<Map<string, Dependency>> {
  const placed = new Map<string, Dependency>();
  const visibleFrom = (folder: string, name: string): Dependency | undefined =>
    placed.get(join(folder, 'node_modules', name)) ??
    (folder === '.' ? undefined : visibleFrom(dirname(folder), name));

  async function place(folder: string, { source, needs }: Omit<Dependency, 'version'>): Promise<void> {
    for (const name of needs.toSorted()) {
      const needed = await findDependency(name, source);
      const visible = visibleFrom(folder, name);
      if (visible?.version !== needed.version)
        placed.set(join(visible ? folder : '.', 'node_modules', name), needed);
    }
  }
  await place('.', { source: root, needs: names });
  // This loop also visits the entries that it adds.
  for (const [folder, dependency] of placed) await place(folder, dependency);
  return placed;
}

async function filesBelow(folder: PackageFile): Promise<PackageFile[]> {
  const files: PackageFile[] = [];
  for (const entry of await readdir(folder.source, { withFileTypes: true })) {
    const found = { path: join(folder.path, entry.name), source: join(folder.source, entry.name) };
    if (entry.name === 'node_modules' || entry.name.startsWith('.') || FOR_BUNDLERS.test(found.path))
      continue;
    const kind = entry.isSymbolicLink() ? await stat(found.source) : entry;
    if (kind.isDirectory()) files.push(...(await filesBelow(found)));
    else if (!NEVER_LOADED.test(entry.name)) files.push(found);
  }
  return files;
}

/** What Baton's commands need of the installation at `root`, in an order that is the same everywhere. */
export async function packageFiles(
  root: string,
  own: { files: string[]; packages: string[] },
): Promise<PackageFile[]> {
  const files = own.files.map((path) => ({ path, source: join(root, path) }));
  for (const [path, { source }] of await placeDependencies(await realpath(root), own.packages))
    files.push(...(await filesBelow({ path, source })));
  return files.sort((a, b) => (a.path < b.path ? -1 : 1));
}
