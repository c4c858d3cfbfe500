import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync } from 'node:fs';
import { codeOf, UserError } from './errors.js';
import { pause } from './waiting.js';

/** A lock that the kernel frees when its holders die. A child process that inherits `fd` holds it too. */
export interface FileLock {
  fd: number;
  release(): void;
}

const READ_WRITE = constants.O_RDWR | constants.O_CREAT;
const MACOS_O_EXLOCK = 0x20;

function openLockedOnMacos(path: string): number | null {
  try {
    return openSync(path, READ_WRITE | MACOS_O_EXLOCK | constants.O_NONBLOCK, 0o600);
  } catch (error) {
    if (codeOf(error) === 'EAGAIN') return null;
    throw error;
  }
}

// Node has no flock(2). The lock belongs to the open file, so it outlasts the flock(1) that takes it.
async function openLockedOnLinux(path: string): Promise<number | null> {
  const fd = openSync(path, READ_WRITE, 0o600);
  const flock = spawn('flock', ['-n', '3'], { stdio: ['ignore', 'ignore', 'ignore', fd] });
  const [status] = await once(flock, 'exit').catch(() => [null]);
  if (status === 0) return fd;
  closeSync(fd);
  if (status === 1) return null;
  throw new UserError(`Cannot lock ${path}. Baton needs flock (from util-linux) and a disk that has locks.`);
}

/** Null if someone else still holds the lock after `waitMs`. */
export async function lockFile(path: string, waitMs = 0): Promise<FileLock | null> {
  const deadline = performance.now() + waitMs;
  for (;;) {
    const fd = process.platform === 'darwin' ? openLockedOnMacos(path) : await openLockedOnLinux(path);
    if (fd !== null) return { fd, release: () => closeSync(fd) };
    if (performance.now() >= deadline) return null;
    await pause(100);
  }
}
