import { existsSync } from 'node:fs';
import { mkdir, realpath, rename } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { randomToken } from '../../shared/contracts/ids.js';
import { pause } from '../../shared/runtime/waiting.js';
import { measureTree, removeTree } from './folders.js';
import type { Evictable } from './tool-folder.js';

const REUSABLE_FOR_MS = 3_600_000;
/** An earlier attempt that takes longer than this to end may never do so. */
const LONGEST_WAIT_MS = 5000;

/** One attempt's dealings with the output of its job's other attempts on this worker. */
export interface OutputReuse {
  /** Lends what earlier attempts left, once they have ended. It is deleted afterwards, unless `work` throws. */
  withEarlier<T>(work: (folders: string[]) => Promise<T>, signal: AbortSignal): Promise<T>;
  /** No attempt will follow, or this one's folder must stay whole. */
  leaveNothing(): void;
  /** Leaves the output folder to the next attempt. The attempt's processes must be gone. Never throws. */
  end(): Promise<void>;
}

interface LeftOutput {
  jobId: string;
  path: string;
  bytes: Promise<number>;
  expiry: NodeJS.Timeout;
}

/** Output folders that attempts left behind, from which a restore takes what it would otherwise download. */
export class ReusableOutputs {
  /** Without those that are lent. */
  private readonly left = new Set<LeftOutput>();
  private readonly unended = new Set<{ jobId: string; ended: Promise<void> }>();

  /** `folder` lies in the folder of this run, and so goes with it. */
  constructor(
    private readonly folder: string,
    private readonly onGrowth: () => void,
  ) {}

  /** Call it when an attempt begins, so that a later one knows to wait for its `end`. */
  begin(jobId: string, attemptDir: string, outputDir: string): OutputReuse {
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
        return this.lend(jobId, work);
      },
      leaveNothing: () => {
        leavesOutput = false;
      },
      end: async () => {
        if (leavesOutput) await this.moveIn(jobId, attemptDir, outputDir).catch(() => {});
        else await this.lend(jobId, async () => {});
        this.unended.delete(attempt);
        hasEnded();
      },
    };
  }

  /** They count as never used, so the cache gives them up first. */
  parts(): Promise<Evictable[]> {
    return Promise.all(
      [...this.left].map(async (output) => ({
        path: output.path,
        bytes: existsSync(output.path) ? await output.bytes : 0,
        usedAt: 0,
        inUse: () => !this.left.has(output),
      })),
    );
  }

  private async moveIn(jobId: string, attemptDir: string, outputDir: string): Promise<void> {
    // The script may have put a link in the place of its output folder, or of a folder above that.
    const expected = join(await realpath(attemptDir), relative(attemptDir, outputDir));
    if ((await realpath(outputDir)) !== expected) return;
    const path = join(this.folder, randomToken());
    await mkdir(this.folder, { recursive: true });
    await rename(outputDir, path);
    this.add(jobId, path);
  }

  private add(jobId: string, path: string): void {
    const expire = (): void => void (this.left.delete(output) && removeTree(path));
    const bytes = measureTree(path).then((size) => size.bytes);
    const output = { jobId, path, bytes, expiry: setTimeout(expire, REUSABLE_FOR_MS).unref() };
    this.left.add(output);
    this.onGrowth();
  }

  private async lend<T>(jobId: string, work: (folders: string[]) => Promise<T>): Promise<T> {
    const lent = [...this.left].filter((output) => output.jobId === jobId);
    for (const output of lent) {
      this.left.delete(output);
      clearTimeout(output.expiry);
    }
    const folders = lent.map(({ path }) => path);
    try {
      const result = await work(folders);
      await Promise.all(folders.map(removeTree));
      return result;
    } catch (error) {
      for (const path of folders) this.add(jobId, path);
      throw error;
    }
  }
}
