import { existsSync, fstatSync, readFileSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { randomToken } from '../../shared/contracts/ids.js';
import { codeOf } from '../../shared/runtime/errors.js';
import { type FileLock, lockFile } from '../../shared/runtime/file-lock.js';

// Another worker holds a new lock for a moment if it finds the file before its owner has locked it.
const OWN_LOCK_WAIT_MS = 2000;

/** Tells a process from others that had its id. Null if there is none. */
function startTimeOf(pid: number): string | null {
  try {
    if (process.platform !== 'linux') return process.kill(pid, 0) ? '0' : null;
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)?.split(' ') ?? [];
    return fields[0] === 'Z' ? null : (fields[19] ?? null);
  } catch (error) {
    return codeOf(error) === 'EPERM' ? '0' : null;
  }
}

/** A new name that says which process made it. Workers of the first release have nothing else to go by. */
export function nameWithProcess(): string {
  return `${process.pid}-${startTimeOf(process.pid) ?? 0}-${randomToken().slice(6)}`;
}

/** Whether the process in such a name is running. One in another container is never found. */
export function namedProcessLives(name: string): boolean {
  const [, pid, startTime] = /^([1-9]\d*)-(\d+)-/.exec(name) ?? [];
  return pid !== undefined && startTimeOf(Number(pid)) === startTime;
}

/** A file that one run of a worker keeps locked. Unlike a process id, a lock means the same in every container. */
export class RunLock {
  private lock: FileLock | null = null;

  constructor(private readonly path: string) {}

  /** For the run itself. Safe to repeat, and takes the lock again if its file was deleted. */
  async acquire(): Promise<void> {
    while (!this.lock || fstatSync(this.lock.fd).nlink === 0) {
      this.lock?.release();
      this.lock = null;
      await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
      try {
        this.lock = await lockFile(this.path, OWN_LOCK_WAIT_MS);
      } catch {
        // No locks here. Without the file, others go by this run's process id.
        return rm(this.path, { force: true });
      }
    }
  }

  /** For another run. False while the owner lives, or a third run is clearing up after it. */
  async takeOver(): Promise<boolean> {
    if (!existsSync(this.path)) return true;
    this.lock = await lockFile(this.path).catch(() => null);
    return this.lock !== null;
  }

  async remove(): Promise<void> {
    await rm(this.path, { force: true }).catch(() => {});
    this.lock?.release();
    this.lock = null;
  }
}
