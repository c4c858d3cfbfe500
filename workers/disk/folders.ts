import { chmod, lstat, readdir, rmdir, unlink } from 'node:fs/promises';
import { sep } from 'node:path';
import { codeOf } from '../../shared/runtime/errors.js';

// Few enough to leave the thread pool to checkpoints and logs.
const FILES_AT_ONCE = 8;
const SLASH = Buffer.from(sep);

/** Whether `path` is `folder` or lies below it. Both are absolute and normalised. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Names are bytes, because scripts make some that are not UTF-8. Links count as files. */
async function visitChildren(
  folder: Buffer,
  onFile: (path: Buffer) => Promise<void>,
  onFolder: (path: Buffer) => Promise<void>,
): Promise<void> {
  const names = await readdir(folder, { encoding: 'buffer', withFileTypes: true });
  const pathOf = (name: Buffer | string): Buffer => Buffer.concat([folder, SLASH, Buffer.from(name)]);
  const files = names.filter((entry) => !entry.isDirectory());
  for (let at = 0; at < files.length; at += FILES_AT_ONCE) {
    await Promise.all(files.slice(at, at + FILES_AT_ONCE).map((entry) => onFile(pathOf(entry.name))));
  }
  for (const entry of names) if (entry.isDirectory()) await onFolder(pathOf(entry.name));
}

function unlessGone(error: unknown): void {
  if (codeOf(error) !== 'ENOENT') throw error;
}

async function removeFolder(folder: Buffer): Promise<void> {
  try {
    return await rmdir(folder);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return;
    if (codeOf(error) === 'ENOTDIR') return unlink(folder);
  }
  const empty = (): Promise<void> =>
    visitChildren(folder, (file) => unlink(file).catch(unlessGone), removeFolder);
  await empty().catch(async (error) => {
    if (codeOf(error) !== 'EACCES') throw error;
    await chmod(folder, 0o700);
    await empty();
  });
  await rmdir(folder).catch(unlessGone);
}

/** Deletes a file or folder, read-only ones too, following no link. Returns whether it is gone. */
export function removeTree(path: string): Promise<boolean> {
  return removeFolder(Buffer.from(path)).then(
    () => true,
    () => false,
  );
}

export interface TreeSize {
  files: number;
  bytes: number;
  /** The latest times of any file in it. */
  changedAt: number;
  readAt: number;
}

/** Counts what can be read of a tree, following no link. */
export async function measureTree(path: string): Promise<TreeSize> {
  const size = { files: 0, bytes: 0, changedAt: 0, readAt: 0 };
  const addFile = async (file: Buffer): Promise<void> => {
    const stats = await lstat(file).catch(() => null);
    if (!stats) return;
    size.files += 1;
    size.bytes += stats.size;
    size.changedAt = Math.max(size.changedAt, stats.mtimeMs);
    size.readAt = Math.max(size.readAt, stats.atimeMs);
  };
  const addFolder = (folder: Buffer): Promise<void> =>
    visitChildren(folder, addFile, addFolder).catch(() => {});
  const isFolder = (await lstat(path).catch(() => null))?.isDirectory();
  await (isFolder ? addFolder : addFile)(Buffer.from(path));
  return size;
}

export function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch(() => []);
}
