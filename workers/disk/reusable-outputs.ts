import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { MOST_OUTPUTS } from '../../shared/contracts/cache-keys.js';
import { GIB } from '../../shared/runtime/units.js';
import { pause } from '../../shared/runtime/waiting.js';
import { measureTree, removeTree } from './folders.js';
import { freeBytes } from './free-space.js';
import {
  LENT,
  type LeftOutput,
  leaveOutput,
  moveInto,
  nameOfOutput,
  noteOutputFolder,
  outputsIn,
} from './left-outputs.js';
import type { Evictable } from './tool-folder.js';
import type { WorkFolder } from './work-folder.js';

/** A pre-empted job waits for as long as the job that took its place runs, which may be days. */
const REUSABLE_FOR_MS = 7 * 86_400_000;
/** An earlier attempt that takes longer than this to end may never do so. */
const LONGEST_WAIT_MS = 5000;
/** More than a script writes between two reviews. */
const LEAST_FREE_BYTES = 2 * GIB;
const DETACH_FILES = readFileSync(new URL('./detach_files.py', import.meta.url), 'utf8');

/** Runs a Python program's text with these arguments, and throws unless it succeeds. */
export type RunPython = (source: string, args: string[], signal: AbortSignal) => Promise<unknown>;

/** One attempt's dealings with the output of its job's other attempts on this worker. */
export interface OutputReuse {
  /**
   * Lends what earlier attempts left, newest first, once they have ended. Nothing else writes to those folders. They
   * are deleted afterwards, unless `work` throws.
   */
  withEarlier<T>(work: (folders: string[]) => Promise<T>, signal: AbortSignal): Promise<T>;
  /** From now on its output folder is left to the next attempt, even if the worker is killed. */
  offer(outputDir: string): Promise<void>;
  /** No attempt will follow, or this one's folder must stay whole. */
  leaveNothing(): void;
  /** Leaves the output folder to the next attempt. Say if a process may still be writing to it. Never throws. */
  end(mayHaveSurvivors?: boolean): Promise<void>;
}

/** Output folders that attempts left behind, from which a restore takes what it would otherwise download. */
export class ReusableOutputs {
  /** As of the last review, newest first. */
  private left: (LeftOutput & { bytes: number })[] = [];
  private reviewing: Promise<void> = Promise.resolve();
  private readonly unended = new Set<{ jobId: string; ended: Promise<void> }>();

  constructor(
    private readonly work: Pick<WorkFolder, 'root' | 'runDir' | 'outputsDir'>,
    private readonly onGrowth: () => void,
  ) {}

  get jobIds(): string[] {
    return [...new Set(this.left.map(({ jobId }) => jobId))];
  }

  get bytes(): number {
    return this.left.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** Call it when an attempt begins, so that a later one knows to wait for its `end`. */
  begin(jobId: string, attemptDir: string, runPython: RunPython): OutputReuse {
    const earlier = [...this.unended].filter((each) => each.jobId === jobId).map(({ ended }) => ended);
    let hasEnded = (): void => {};
    const attempt = { jobId, ended: new Promise<void>((resolve) => (hasEnded = resolve)) };
    this.unended.add(attempt);
    let leavesOutput = true;
    return {
      withEarlier: async (work, signal) => {
        const waited = new AbortController();
        await Promise.race([
          Promise.all(earlier),
          pause(LONGEST_WAIT_MS, AbortSignal.any([signal, waited.signal])),
        ]);
        waited.abort();
        return this.lend(jobId, work, (from, to) => runPython(DETACH_FILES, [from, to], signal));
      },
      offer: (outputDir) => noteOutputFolder(attemptDir, outputDir),
      leaveNothing: () => {
        leavesOutput = false;
      },
      end: async (mayHaveSurvivors) => {
        if (leavesOutput) {
          const name = nameOfOutput(jobId, mayHaveSurvivors);
          await leaveOutput(attemptDir, this.work.outputsDir, name).catch(() => {});
          void this.review();
        } else await this.drop([jobId]);
        this.unended.delete(attempt);
        hasEnded();
      },
    };
  }

  /** Notices what has come and gone, and deletes what is too old, too many, or in the way of running jobs. */
  review(): Promise<void> {
    this.reviewing = this.reviewing.then(() => this.reviewNow()).catch(() => {});
    return this.reviewing;
  }

  /** Deletes what these jobs left. */
  async drop(jobIds: string[]): Promise<void> {
    const outputs = this.left.filter(({ jobId }) => jobIds.includes(jobId));
    for (const output of outputs) await this.discard(output);
  }

  /** For the cache's eviction. Each `usedAt` is earlier than any real time, so outputs go first, from the oldest on. */
  async parts(): Promise<Evictable[]> {
    await this.review();
    return this.left.map(({ name, bytes }, index) => ({
      path: join(this.work.outputsDir, name),
      bytes,
      usedAt: -index,
      inUse: () => false,
    }));
  }

  private async reviewNow(): Promise<void> {
    const sizes = new Map(this.left.map(({ name, bytes }) => [name, bytes]));
    const left: typeof this.left = [];
    for (const output of await outputsIn(this.work.outputsDir)) {
      const { name, leftAt } = output;
      if (left.length >= MOST_OUTPUTS || Date.now() - leftAt > REUSABLE_FOR_MS) await this.discard(output);
      else {
        const bytes = sizes.get(name) ?? (await measureTree(join(this.work.outputsDir, name))).bytes;
        left.push({ ...output, bytes });
      }
    }
    this.left = left;
    if (left.some(({ name }) => !sizes.has(name))) this.onGrowth();
    // Scripts and restores fill the disk without asking the cache for room.
    for (const oldest of left.toReversed()) {
      if ((await freeBytes(this.work.root)) >= LEAST_FREE_BYTES) return;
      await this.discard(oldest);
    }
  }

  /** Deletes it in place, since a full disk may have no room to move it aside. A restore that takes it meanwhile finds less. */
  private async discard({ name }: LeftOutput): Promise<void> {
    this.left = this.left.filter((output) => output.name !== name);
    await removeTree(join(this.work.outputsDir, name));
  }

  private async lend<T>(
    jobId: string,
    work: (folders: string[]) => Promise<T>,
    detach: (from: string, to: string) => Promise<unknown>,
  ): Promise<T> {
    const [lentDir, folders] = [join(this.work.runDir, LENT), [] as string[]];
    for (const { name, isOrphan } of (await outputsIn(this.work.outputsDir)).filter(
      (each) => each.jobId === jobId,
    )) {
      const taken = join(lentDir, name);
      // Another worker, or the cache, may have been first.
      const isTaken = await moveInto(lentDir, join(this.work.outputsDir, name), name).then(
        () => true,
        () => false,
      );
      if (!isTaken) continue;
      const folder = isOrphan ? join(lentDir, nameOfOutput(jobId)) : taken;
      if (isOrphan)
        await detach(taken, folder)
          .catch(() => {})
          .then(() => removeTree(taken));
      folders.push(folder);
    }
    void this.review();
    try {
      const result = await work(folders);
      await Promise.all(folders.map(removeTree));
      return result;
    } catch (error) {
      for (const folder of folders)
        await moveInto(this.work.outputsDir, folder, basename(folder)).catch(() => removeTree(folder));
      throw error;
    }
  }
}
