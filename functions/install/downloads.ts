import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { PromiseCache } from '../../shared/runtime/promise-cache.js';
import { KIB } from '../../shared/runtime/units.js';
import { ownBuild, ROOT } from './own-build.js';
import { type PackageFile, packageFiles } from './package-files.js';

/** Something that a node fetches. The hash is of the plain bytes, since zlib's output differs between processors. */
export interface Download {
  sha256: string;
  bytes: number;
  read(): AsyncIterable<Buffer>;
}

export interface Downloads {
  package: Download;
  /** Null on a head that does not run Linux. */
  node: Download | null;
}

// Unlike the program's path, this is still the running Node after the system has upgraded it.
const RUNNING_NODE = '/proc/self/exe';
const TAR_BLOCK = 512;

/** With no owner, time or permission of this machine, so that equal installations give equal archives. */
async function* archiveOf(files: PackageFile[]): AsyncGenerator<Buffer> {
  const [{ Header }, { Pax }] = await Promise.all([import('tar/header'), import('tar/pax')]);
  for (const { path, source } of files) {
    const content = await readFile(source);
    const header = Buffer.alloc(TAR_BLOCK);
    const fields = { type: 'File', path, size: content.length, mode: 0o644, mtime: new Date(0) } as const;
    const isPathTooLong = new Header(fields).encode(header);
    if (isPathTooLong) yield new Pax({ path }).encode();
    const padding = Buffer.alloc((TAR_BLOCK - (content.length % TAR_BLOCK)) % TAR_BLOCK);
    yield Buffer.concat([header, content, padding]);
  }
  yield Buffer.alloc(2 * TAR_BLOCK);
}

async function measured(read: Download['read']): Promise<Download> {
  const hash = createHash('sha256');
  let bytes = 0;
  for await (const chunk of read()) {
    hash.update(chunk);
    bytes += chunk.length;
  }
  return { sha256: hash.digest('hex'), bytes, read };
}

const cache = new PromiseCache<Downloads>(1, Number.POSITIVE_INFINITY);

/** The first call reads everything once. Only the hashes and the names of the files stay in memory. */
export async function ownDownloads(): Promise<Downloads> {
  const build = await ownBuild();
  return cache.get('own', async () => {
    const files = await packageFiles(ROOT, build);
    const [archive, node] = await Promise.all([
      measured(() => archiveOf(files)),
      process.platform === 'linux'
        ? measured(() => createReadStream(RUNNING_NODE, { highWaterMark: 256 * KIB }))
        : null,
    ]);
    return { package: archive, node };
  });
}
