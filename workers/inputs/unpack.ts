import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import type { ArchiveSource } from '../../shared/archives/archive.js';
import { readArchive } from '../../shared/archives/read-archive.js';
import { KIB } from '../../shared/runtime/units.js';
import { ArchiveWriter, type UnpackOptions } from './archive-writer.js';

/** Only the name decides: `.pt`, `.npz` and `.xlsx` are zips inside, and must stay whole. */
export function isArchiveName(name: string): boolean {
  return /\.(zip|tar|tar\.gz|tgz)$/i.test(name);
}

export async function unpack(archive: string, options: UnpackOptions): Promise<void> {
  const writer = new ArchiveWriter(options);
  const file = await open(archive);
  try {
    const source: ArchiveSource = {
      size: (await file.stat()).size,
      async read(at, length) {
        const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, at);
        return buffer.subarray(0, bytesRead);
      },
      stream: async () => createReadStream(archive, { highWaterMark: 256 * KIB }),
    };
    for await (const entry of readArchive(source, { expect: (bytes) => options.budget.expect(bytes) })) {
      if (entry.kind === 'folder') await writer.addFolder(entry.name);
      else if (entry.kind === 'file') await writer.addFile(entry.name, entry.mode, entry.content);
      else if (entry.kind === 'symlink') await writer.addSymlink(entry.name, entry.target);
      else await writer.addHardLink(entry.name, entry.target);
    }
    await writer.finish();
  } finally {
    await file.close();
  }
}
