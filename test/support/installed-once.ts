import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lockFile } from '../../shared/runtime/file-lock.js';
import { cacheFolder } from '../../shared/runtime/user-folders.js';

const INSTALL_WAIT_MS = 10 * 60_000;

/** A folder in Baton's cache. `install` fills it, unless it has already done so for the same `contents`. */
export async function installedOnce(
  name: string,
  contents: string,
  install: (folder: string) => void,
): Promise<string> {
  const folder = join(cacheFolder(), name);
  const stamp = join(folder, 'installed.txt');
  mkdirSync(cacheFolder(), { recursive: true });
  const lock = await lockFile(`${folder}.lock`, INSTALL_WAIT_MS);
  if (!lock) throw new Error(`Another process is still installing ${folder}.`);
  try {
    if (existsSync(stamp) && readFileSync(stamp, 'utf8') === contents) return folder;
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
    install(folder);
    writeFileSync(stamp, contents);
    return folder;
  } finally {
    lock.release();
  }
}
