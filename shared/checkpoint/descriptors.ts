import fs from 'node:fs';
import { promisify } from 'node:util';

/** Calls on plain descriptors, which cost far less for each small file than those of `fs/promises`. */
export const descriptors = {
  open: promisify(fs.open),
  close: promisify(fs.close),
  stat: promisify(fs.fstat),
  read: promisify(fs.read),
  write: promisify(fs.write),
  chmod: promisify(fs.fchmod),
  utimes: promisify(fs.futimes),
};

export async function writeAll(fd: number, bytes: Buffer): Promise<void> {
  for (let done = 0; done < bytes.length; ) done += (await descriptors.write(fd, bytes, done)).bytesWritten;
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
