import { readFileSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { randomToken } from '../../shared/contracts/ids.js';
import { codeOf, messageOf } from '../../shared/runtime/errors.js';
import { formatBytes } from '../../shared/runtime/units.js';
import { pause } from '../../shared/runtime/waiting.js';
import { freeBytes, RESERVED_DISK_BYTES } from '../hardware/disk.js';
import { namesIn, removeTree } from '../inputs/folders.js';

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

function ownerLives(name: string): boolean {
  const [, pid, startTime] = /^([1-9]\d*)-(\d+)-/.exec(name) ?? [];
  return pid !== undefined && startTimeOf(Number(pid)) === startTime;
}

/**
 * A worker's folder: the cache, which lasts, and one folder for each run of the worker. Names say which
 * process owns them, because an old process may still be checkpointing from its folder when a new one starts.
 */
export class WorkFolder {
  readonly cacheDir: string;
  readonly runDir: string;
  readonly scratchDir: string;
  readonly attemptsDir: string;
  private readonly closing = new AbortController();
  private readonly removals: Promise<void>[] = [];

  constructor(readonly root: string) {
    this.cacheDir = join(root, 'cache');
    this.runDir = join(root, 'runs', this.ownedName());
    this.scratchDir = join(this.runDir, 'scratch');
    this.attemptsDir = join(this.runDir, 'attempts');
  }

  ownedName(): string {
    return `${process.pid}-${startTimeOf(process.pid) ?? 0}-${randomToken().slice(6)}`;
  }

  async sweepEarlierRuns(): Promise<void> {
    const runs = join(this.root, 'runs');
    for (const name of await namesIn(runs)) {
      if (name !== basename(this.runDir)) this.removeWhenAbandoned(join(runs, name));
    }
    // Small leftovers are gone before the worker reports for work; large ones do not hold it up.
    const waited = new AbortController();
    await Promise.race([Promise.all(this.removals), pause(200, waited.signal)]);
    waited.abort();
  }

  removeWhenAbandoned(path: string): void {
    const { signal } = this.closing;
    const remove = async (): Promise<void> => {
      while (!signal.aborted && (ownerLives(basename(path)) || !(await removeTree(path)))) {
        await pause(1000, signal);
      }
    };
    this.removals.push(remove());
  }

  /** Makes the folders if need be. Returns why jobs cannot write there, or null. */
  async check(): Promise<string | null> {
    const probe = join(this.runDir, `probe-${randomToken()}`);
    try {
      for (const folder of [this.scratchDir, this.attemptsDir, this.cacheDir]) {
        await mkdir(folder, { recursive: true, mode: 0o700 });
      }
      await writeFile(probe, 'probe');
      const free = await freeBytes(this.root);
      return free < RESERVED_DISK_BYTES
        ? `the disk is full: ${formatBytes(free)} is free in ${this.root}`
        : null;
    } catch (error) {
      const full = codeOf(error) === 'ENOSPC' ? 'the disk is full: ' : '';
      return `${full}cannot write to the work folder ${this.root} (${codeOf(error) ?? messageOf(error)})`;
    } finally {
      await removeTree(probe);
    }
  }

  async close(): Promise<void> {
    this.closing.abort();
    await removeTree(this.runDir);
  }
}
