import fs from 'node:fs';
import { promisify } from 'node:util';
import { MIB } from '../../../shared/runtime/units.js';

const WRITE_BYTES = 2 * MIB;

/** Calls on plain descriptors, which cost far less for each small file than those of `fs/promises`. */
export const descriptors = {
  open: promisify(fs.open),
  close: promisify(fs.close),
  stat: promisify(fs.fstat),
  read: promisify(fs.read),
  writev: promisify(fs.writev),
  chmod: promisify(fs.fchmod),
  utimes: promisify(fs.futimes),
};

async function writeBatch(fd: number, batch: Buffer[], bytes: number): Promise<void> {
  const { bytesWritten } = await descriptors.writev(fd, batch);
  // Writing the rest either works, or throws the reason, such as a full disk.
  if (bytesWritten < bytes)
    await writeBatch(fd, [Buffer.concat(batch).subarray(bytesWritten)], bytes - bytesWritten);
}

/** Writes in batches, each while the next is being gathered. No write is under way once it settles. */
export async function writeAll(fd: number, chunks: AsyncIterable<Buffer>): Promise<void> {
  let writing: Promise<void> | undefined;
  let batch: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of chunks) {
      batch.push(chunk);
      bytes += chunk.length;
      if (bytes < WRITE_BYTES) continue;
      await writing;
      writing = writeBatch(fd, batch, bytes);
      writing.catch(() => {});
      [batch, bytes] = [[], 0];
    }
  } finally {
    await writing;
  }
  if (bytes > 0) await writeBatch(fd, batch, bytes);
}

/** `length` bytes from `position`, or fewer if the file ends first. */
export async function readAt(fd: number, position: number, length: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(length);
  let done = 0;
  while (done < length) {
    const { bytesRead } = await descriptors.read(fd, buffer, done, length - done, position + done);
    if (bytesRead === 0) break;
    done += bytesRead;
  }
  return buffer.subarray(0, done);
}
