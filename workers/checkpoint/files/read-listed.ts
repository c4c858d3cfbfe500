import { constants } from 'node:fs';
import { descriptors, readAt } from '../../../shared/runtime/descriptors.js';
import { codeOf } from '../../../shared/runtime/errors.js';
import { pathOnDisk, quoted } from '../../../shared/runtime/file-names.js';
import { noteShortLived } from '../../../shared/runtime/heap.js';
import { MIB } from '../../../shared/runtime/units.js';
import { type Found, hasVanished } from './listing.js';

const READ_BYTES = 2 * MIB;

/** A file is no longer what was listed. */
export class OutputMoved extends Error {
  override name = 'OutputMoved';

  constructor(readonly path: string) {
    super(`${quoted(path)} changed while it was being copied`);
  }
}

/** Access times tell whether the script has read a restored file, so Baton's own reads must leave them alone. */
function openUnnoticed(path: string | Buffer): Promise<number> {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  return descriptors.open(path, flags | constants.O_NOATIME).catch((error) => {
    // Only a file's owner may ask for that.
    if (codeOf(error) === 'EPERM') return descriptors.open(path, flags);
    throw error;
  });
}

/** Opens exactly the file that was listed, so that a link put in its place leads nowhere. */
export async function openListed(folder: string, found: Found): Promise<number> {
  const fd = await openUnnoticed(pathOnDisk(folder, found.path)).catch((error) => {
    throw hasVanished(error) ? new OutputMoved(found.path) : error;
  });
  try {
    const { dev, ino, size } = await descriptors.stat(fd, { bigint: true });
    if (dev !== found.dev || ino !== found.ino || size < found.size) throw new OutputMoved(found.path);
    return fd;
  } catch (error) {
    await descriptors.close(fd);
    throw error;
  }
}

export async function* contentOf(open: () => Promise<number>, { path, size }: Found): AsyncGenerator<Buffer> {
  const fd = await open();
  try {
    for (let at = 0; at < size; at += READ_BYTES) {
      const length = Math.min(READ_BYTES, size - at);
      const chunk = await readAt(fd, at, length);
      if (chunk.length < length) throw new OutputMoved(path);
      noteShortLived(chunk);
      yield chunk;
    }
  } finally {
    await descriptors.close(fd);
  }
}
