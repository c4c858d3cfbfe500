import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { randomToken } from '../../shared/contracts/ids.js';
import { codeOf, messageOf } from '../../shared/runtime/errors.js';
import { formatBytes } from '../../shared/runtime/units.js';
import { pause } from '../../shared/runtime/waiting.js';
import { namesIn, removeTree } from './folders.js';
import { freeBytes, RESERVED_DISK_BYTES } from './free-space.js';
import { rescueUnstored } from './kept-output.js';
import { salvageOutputs } from './left-outputs.js';
import { namedProcessLives, nameWithProcess, RunLock } from './run-lock.js';

const SWEEP_EVERY_MS = 5000;
/** In a run's folder: an empty file for each part of the cache that the run is using. */
const PINS = 'pins';

function unlessItFails<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/**
 * A worker's folder: the cache, which lasts, and a folder and a lock for each run of a worker. Several runs may be
 * alive at once: an old process that is still checkpointing, or workers in containers that share a volume.
 */
export class WorkFolder {
  readonly cacheDir: string;
  /** In the cache: the output folders of jobs that may return. */
  readonly outputsDir: string;
  readonly runDir: string;
  readonly scratchDir: string;
  readonly attemptsDir: string;
  /** Output that never reached the store. Baton deletes nothing there. */
  readonly keptDir: string;
  private readonly runsDir: string;
  private readonly locksDir: string;
  private readonly runName = nameWithProcess();
  private readonly lock: RunLock;
  private readonly pinCounts = new Map<string, number>();
  private readonly closing = new AbortController();

  constructor(readonly root: string) {
    this.cacheDir = join(root, 'cache');
    this.outputsDir = join(this.cacheDir, 'outputs');
    this.keptDir = join(root, 'kept');
    this.runsDir = join(root, 'runs');
    this.locksDir = join(root, 'locks');
    this.runDir = join(this.runsDir, this.runName);
    this.scratchDir = join(this.runDir, 'scratch');
    this.attemptsDir = join(this.runDir, 'attempts');
    this.lock = new RunLock(join(this.locksDir, this.runName));
  }

  /** Removes the folders of runs that have died, now and until `close`. */
  async sweepEarlierRuns(): Promise<void> {
    const { signal } = this.closing;
    // A job that the last run had may be the first to come, and must find its output.
    const first = this.removeRuns(await this.takeOverDeadRuns());
    void first.then(async () => {
      while (!signal.aborted) {
        await pause(SWEEP_EVERY_MS, signal);
        if (!signal.aborted) await this.removeRuns(await this.takeOverDeadRuns());
      }
    });
    // Small leftovers are gone before the worker reports for work; large ones do not hold it up.
    const waited = new AbortController();
    await Promise.race([first, pause(200, waited.signal)]);
    waited.abort();
  }

  /** Tells every run in this folder that a part of the cache is in use, until the returned function is called. */
  pin(name: string): () => void {
    const file = join(this.runDir, PINS, name);
    this.pinCounts.set(name, (this.pinCounts.get(name) ?? 0) + 1);
    // A folder that cannot be written to is for `check` to report.
    unlessItFails(() => writeFileSync(file, ''));
    return () => {
      const left = (this.pinCounts.get(name) ?? 0) - 1;
      if (left > 0) return void this.pinCounts.set(name, left);
      this.pinCounts.delete(name);
      unlessItFails(() => rmSync(file));
    };
  }

  /** Synchronous, so that the caller can act on the answer before a job of its own starts. */
  isPinned(name: string): boolean {
    if (this.pinCounts.has(name)) return true;
    const runs = unlessItFails(() => readdirSync(this.runsDir)) ?? [];
    return runs.some((run) => existsSync(join(this.runsDir, run, PINS, name)));
  }

  /** Makes the folders if need be. Returns why jobs cannot write there, or null. */
  async check(): Promise<string | null> {
    const probe = join(this.runDir, `probe-${randomToken()}`);
    try {
      // First, so that nobody finds the run's folder without its lock.
      await this.lock.acquire();
      for (const folder of [this.scratchDir, this.attemptsDir, join(this.runDir, PINS), this.cacheDir]) {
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
    await salvageOutputs(this.runDir, this.outputsDir);
    await this.removeRun(this.runDir);
    await this.lock.remove();
  }

  /** Locks the runs that have died, by name, and saves their outputs. */
  private async takeOverDeadRuns(): Promise<Map<string, RunLock>> {
    const names = new Set([...(await namesIn(this.runsDir)), ...(await namesIn(this.locksDir))]);
    names.delete(this.runName);
    const dead = new Map<string, RunLock>();
    await Promise.all(
      [...names].map(async (name) => {
        const lock = new RunLock(join(this.locksDir, name));
        if (namedProcessLives(name) || !(await lock.takeOver())) return;
        dead.set(name, lock);
        await salvageOutputs(join(this.runsDir, name), this.outputsDir);
      }),
    );
    return dead;
  }

  private async removeRuns(dead: Map<string, RunLock>): Promise<void> {
    await Promise.all(
      [...dead].map(async ([name, lock]) => {
        await this.removeRun(join(this.runsDir, name));
        await lock.remove();
      }),
    );
  }

  /** The one place where a run's folder is deleted. What cannot be deleted is left to a later sweep. */
  private async removeRun(runDir: string): Promise<void> {
    await removeTree(join(runDir, PINS));
    if (await rescueUnstored(join(runDir, 'attempts'), this.keptDir)) await removeTree(runDir);
  }
}
