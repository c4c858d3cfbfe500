import { statfs } from 'node:fs/promises';
import { MIB } from '../../shared/runtime/units.js';

/** A worker with less than this takes no jobs, and no input may use it up. */
export const RESERVED_DISK_BYTES = 8 * MIB;

export async function freeBytes(path: string): Promise<number> {
  const { bavail, bsize, blocks } = await statfs(path);
  // Some network and FUSE file systems report no size at all.
  return blocks === 0 ? Number.MAX_SAFE_INTEGER : bavail * bsize;
}
