import { readFile, rm, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { descriptors, readAt } from '../../../shared/runtime/descriptors.js';
import { type Found, look } from '../../checkpoint/files/listing.js';
import { openListed } from '../../checkpoint/files/read-listed.js';
import { timeOf } from '../../checkpoint/restore/write-file.js';

/** `unclear`: it was written to before it was read, so the read may have been of the new content. */
export type ReadState = 'unread' | 'read' | 'unclear';

/** Follows one restored file by its descriptor, since a script may replace or remove it just after reading it. */
export class WatchedFile {
  state: ReadState = 'unread';
  private fd: number | undefined;

  private constructor(
    readonly found: Found,
    fd: number,
    private accessedNs: bigint,
  ) {
    this.fd = fd;
  }

  static async open(folder: string, found: Found): Promise<WatchedFile> {
    const fd = await openListed(folder, found);
    return new WatchedFile(found, fd, (await descriptors.stat(fd, { bigint: true })).atimeNs);
  }

  async update(): Promise<void> {
    if (this.fd === undefined) return;
    const { atimeNs, mtimeNs, nlink } = await descriptors.stat(this.fd, { bigint: true });
    const wasWritten = Number(mtimeNs / 1000n) !== this.found.mtimeUs;
    if (atimeNs !== this.accessedNs) this.state = wasWritten && atimeNs > mtimeNs ? 'unclear' : 'read';
    // Nobody can read what was restored any more, and a descriptor would keep its blocks in use.
    if (this.state !== 'unread' || wasWritten || nlink === 0n) await this.close();
  }

  /** Returns whether it had been read. With `relatime`, only the first read after this shows. */
  async forgetReads(): Promise<boolean> {
    if (this.fd === undefined) return false;
    const { atimeNs, mtimeNs } = await descriptors.stat(this.fd, { bigint: true });
    if (atimeNs === this.accessedNs) return false;
    const time = timeOf({ mtime_us: Number(mtimeNs / 1000n) });
    await descriptors.utimes(this.fd, time, time);
    this.accessedNs = (await descriptors.stat(this.fd, { bigint: true })).atimeNs;
    return true;
  }

  async close(): Promise<void> {
    const { fd } = this;
    this.fd = undefined;
    if (fd !== undefined) await descriptors.close(fd);
  }
}

/** Whether on this folder's disk a script's read shows, and one of Baton's does not. Not so under `noatime`. */
export async function readsShowIn(folder: string): Promise<boolean> {
  const name = 'read-probe';
  const path = join(folder, name);
  let probe: WatchedFile | undefined;
  try {
    await writeFile(path, 'x');
    const justNow = new Date(Date.now() - 1000);
    await utimes(path, justNow, justNow);
    const found = (await look(folder, name)) as Found;
    probe = await WatchedFile.open(folder, found);
    const own = await openListed(folder, found);
    await readAt(own, 0, 1).finally(() => descriptors.close(own));
    if (await probe.forgetReads()) return false;
    await readFile(path);
    await probe.update();
    return probe.state === 'read';
  } finally {
    await probe?.close();
    await rm(path, { force: true });
  }
}
