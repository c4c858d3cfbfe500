import fs, { type BigIntStats } from 'node:fs';
import { access, readdir, readlink } from 'node:fs/promises';
import { promisify } from 'node:util';
import { codeOf } from '../../../shared/runtime/errors.js';
import { nameFromBytes, pathOnDisk } from '../../../shared/runtime/file-names.js';
import { inParallel } from '../../../shared/runtime/loops.js';
import type { PathTest } from './exclude.js';

const lstat = promisify(fs.lstat);
const LOOKS_AT_ONCE = 32;
const OWN_UID = process.getuid?.();

/** Something in a folder, as it was when it was listed. */
export interface Found {
  path: string;
  /** `other` is a socket, a pipe or a device; `unreadable` a file or folder that this process may not read. */
  type: 'file' | 'folder' | 'symlink' | 'other' | 'unreadable';
  mode: number;
  size: number;
  mtimeUs: number;
  /** A script can set a file's mtime back, but not its ctime. */
  ctimeMs: number;
  dev: bigint;
  ino: bigint;
  target: string | undefined;
  /** Its times do not vouch for its content, as when it is written through a memory mapping. */
  isLive?: boolean;
}

/** By relative path. A folder comes before what it holds. */
export type Listing = ReadonlyMap<string, Found>;

export interface ListOptions {
  excluded?: PathTest;
  /** What has not changed since is shared with this listing, which halves the memory that two of them take. */
  previous?: Listing;
  maxFiles?: number;
  signal?: AbortSignal;
}

/** Whether both are the same thing with the same content. A folder's times say nothing about the folder itself. */
export function isUnchanged(before: Found | undefined, now: Found | undefined): boolean {
  if (before === now) return true;
  if (!before || !now || before.type !== now.type || before.mode !== now.mode) return false;
  return now.type === 'folder' || (hasSameStamp(before, now) && !before.isLive && !now.isLive);
}

export function hasSameStamp(a: Found, b: Found): boolean {
  return (
    a.ino === b.ino &&
    a.size === b.size &&
    a.mtimeUs === b.mtimeUs &&
    a.ctimeMs === b.ctimeMs &&
    a.mode === b.mode
  );
}

function typeOf({ mode }: BigIntStats): Found['type'] {
  const kind = Number(mode) & fs.constants.S_IFMT;
  if (kind === fs.constants.S_IFREG) return 'file';
  if (kind === fs.constants.S_IFDIR) return 'folder';
  return kind === fs.constants.S_IFLNK ? 'symlink' : 'other';
}

/** The system is asked only where the owner's bits do not settle it. */
async function isForbidden(path: string | Buffer, type: Found['type'], stats: BigIntStats): Promise<boolean> {
  if (type !== 'file' && type !== 'folder') return false;
  const needed = fs.constants.R_OK | (type === 'folder' ? fs.constants.X_OK : 0);
  if (Number(stats.uid) === OWN_UID && ((Number(stats.mode) >> 6) & needed) === needed) return false;
  return access(path, needed).then(
    () => false,
    (error) => codeOf(error) === 'EACCES',
  );
}

/** The script may remove or replace anything at any moment. */
export function hasVanished(error: unknown): boolean {
  return ['ENOENT', 'ENOTDIR', 'ELOOP', 'EINVAL'].includes(codeOf(error) ?? '');
}

/** One path, without following a link. Undefined if there is nothing. */
export async function look(folder: string, path: string): Promise<Found | undefined> {
  const onDisk = pathOnDisk(folder, path);
  try {
    const stats = await lstat(onDisk, { bigint: true });
    const type = typeOf(stats);
    return {
      path,
      type: (await isForbidden(onDisk, type, stats)) ? 'unreadable' : type,
      mode: Number(stats.mode) & 0o7777,
      size: Number(stats.size),
      mtimeUs: Number(stats.mtimeNs / 1000n),
      ctimeMs: Number(stats.ctimeNs / 1000n) / 1000,
      dev: stats.dev,
      ino: stats.ino,
      target: type === 'symlink' ? nameFromBytes(await readlink(onDisk, 'buffer')) : undefined,
    };
  } catch (error) {
    if (hasVanished(error)) return undefined;
    throw error;
  }
}

/** Each name as one character per byte, which is far lighter than a Buffer for each. */
async function rawNamesIn(folder: string | Buffer): Promise<string[]> {
  try {
    return await readdir(folder, 'latin1');
  } catch (error) {
    if (hasVanished(error)) return [];
    throw error;
  }
}

/** Everything below a folder. Links are never followed, and a missing folder is empty. */
export async function listFolder(folder: string, options: ListOptions = {}): Promise<Listing> {
  const { excluded, previous, maxFiles = Number.POSITIVE_INFINITY, signal } = options;
  const listing = new Map<string, Found>();
  const prefixes = [''];
  let files = 0;
  const add = async (prefix: string, rawName: string): Promise<void> => {
    const path =
      prefix + (/[\x80-\xff]/.test(rawName) ? nameFromBytes(Buffer.from(rawName, 'latin1')) : rawName);
    if (excluded?.(path)) return;
    const fresh = await look(folder, path);
    if (!fresh) return;
    const before = previous?.get(path);
    const found = before && hasSameStamp(before, fresh) ? before : fresh;
    listing.set(found.path, found);
    if (found.type === 'folder') prefixes.push(`${path}/`);
    else if (++files > maxFiles) {
      throw new Error(
        `the output holds more than ${maxFiles} files (BATON_MAX_CHECKPOINT_FILES); leave some out with checkpoint_exclude`,
      );
    }
  };
  for (const prefix of prefixes) {
    const names = await rawNamesIn(pathOnDisk(folder, prefix));
    await inParallel(names, Math.min(names.length, LOOKS_AT_ONCE), signal, (name) => add(prefix, name));
  }
  return listing;
}
