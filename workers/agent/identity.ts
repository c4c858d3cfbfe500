import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join, resolve } from 'node:path';
import type { Settings } from '../../shared/config/settings.js';
import { workerName } from '../../shared/config/value-kinds.js';
import { randomToken } from '../../shared/contracts/ids.js';
import { messageOf, UserError } from '../../shared/runtime/errors.js';
import { lockFile } from '../../shared/runtime/file-lock.js';
import { cacheFolder } from '../../shared/runtime/user-folders.js';

export interface Identity {
  id: string;
  workDir: string;
}

/** The id that this folder's worker goes by. It is partly random, because many machines are called "ubuntu". */
async function idKeptIn(workDir: string): Promise<string> {
  const file = join(workDir, 'worker-id');
  try {
    return workerName((await readFile(file, 'utf8')).trim());
  } catch {
    const host = /[A-Za-z0-9][\w-]{0,49}/.exec(hostname())?.[0] ?? 'worker';
    const id = `${host}-${randomToken().slice(0, 6)}`;
    await writeFile(file, `${id}\n`);
    return id;
  }
}

/** Holds the folder until the process ends. Undefined if another worker has it. */
async function takeFolder(workDir: string): Promise<Identity | undefined> {
  try {
    await mkdir(workDir, { recursive: true, mode: 0o700 });
    return (await lockFile(join(workDir, 'worker.lock')))
      ? { id: await idKeptIn(workDir), workDir }
      : undefined;
  } catch (error) {
    throw new UserError(
      `Cannot use the work folder ${workDir}: ${messageOf(error)}. Choose another with --work-dir.`,
    );
  }
}

/** A worker without --id keeps its name across restarts, and never takes that of another on the same machine. */
export async function chooseIdentity({ workerId, workDir }: Settings): Promise<Identity> {
  const folders = join(cacheFolder(), 'workers');
  if (workerId) return { id: workerId, workDir: resolve(workDir ?? join(folders, workerId)) };
  for (let number = 1; ; number++) {
    const identity = await takeFolder(resolve(workDir ?? join(folders, `_${number}`)));
    if (identity) return identity;
    if (workDir) throw new UserError(`Another worker is using ${workDir}. Give this one its own --work-dir.`);
  }
}
