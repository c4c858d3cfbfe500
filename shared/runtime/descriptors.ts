import fs from 'node:fs';
import { promisify } from 'node:util';
import { MIB } from './units.js';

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

/** At `position`, or else where the last write ended. */
export async function writeAt(fd: number, chunks: Buffer[], position?: number): Promise<void> {
  const { bytesWritten } = await descriptors.writev(fd, chunks, position);
  if (bytesWritten === chunks.reduce((sum, { length }) => sum + length, 0)) return;
  // Writing the rest either works, or throws the reason, such as a full disk.
  const rest = Buffer.concat(chunks).subarray(bytesWritten);
  await writeAt(fd, [rest], position === undefined ? undefined : position + bytesWritten);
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
      writing = writeAt(fd, batch);
      writing.catch(() => {});
      [batch, bytes] = [[], 0];
    }
  } finally {
    await writing;
  }
  if (bytes > 0) await writeAt(fd, batch);
}

/** Reads from `position` until the buffer is full or the file ends, and gives the part that was filled. */
export async function fill(fd: number, position: number, buffer: Buffer): Promise<Buffer> {
  let done = 0;
  while (done < buffer.length) {
    const { bytesRead } = await descriptors.read(fd, buffer, done, buffer.length - done, position + done);
    if (bytesRead === 0) break;
    done += bytesRead;
  }
  return buffer.subarray(0, done);
}

export function readAt(fd: number, position: number, length: number): Promise<Buffer> {
  return fill(fd, position, Buffer.allocUnsafe(length));
}
