import { createHash } from 'node:crypto';
import { inParallel } from '../../../shared/runtime/loops.js';
import { listFolder } from '../../checkpoint/files/listing.js';
import { contentOf, openListed } from '../../checkpoint/files/read-listed.js';

/** By path, the SHA-256 of each file. Anything else has its type instead. */
export type ProjectFiles = ReadonlyMap<string, string>;

/** Describes a folder that no script has touched yet, to tell later what a script wrote. */
export async function describeProjectFiles(folder: string, signal: AbortSignal): Promise<ProjectFiles> {
  const files = new Map<string, string>();
  await inParallel((await listFolder(folder, { signal })).values(), 4, signal, async (found) => {
    if (found.type !== 'file') return void files.set(found.path, found.type);
    const hash = createHash('sha256');
    for await (const chunk of contentOf(() => openListed(folder, found), found)) hash.update(chunk);
    files.set(found.path, hash.digest('hex'));
  });
  return files;
}
