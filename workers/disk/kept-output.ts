import { mkdir, rename, unlink, writeFile } from 'node:fs/promises';
import { basename, join, relative } from 'node:path';
import { namesIn, removeTree } from './folders.js';

/** In an attempt's folder, so that a worker which starts after a crash spares it too. */
const MARK = 'unstored';

async function moveToKept(attemptDir: string, keptDir: string): Promise<boolean> {
  const copies = (await namesIn(join(attemptDir, 'spool'))).filter((name) => name !== 'strays');
  for (const needless of ['inputs', ...copies.map((name) => `spool/${name}`)])
    await removeTree(join(attemptDir, needless));
  try {
    await mkdir(keptDir, { recursive: true, mode: 0o700 });
    await rename(attemptDir, join(keptDir, basename(attemptDir)));
    return true;
  } catch {
    return false;
  }
}

export async function holdsOnlyCopy(attemptDir: string): Promise<boolean> {
  return (await namesIn(attemptDir)).includes(MARK);
}

/** Moves the marked attempts out of a run's folder. Returns whether the rest can be deleted. */
export async function rescueUnstored(attemptsDir: string, keptDir: string): Promise<boolean> {
  let isSafe = true;
  for (const name of await namesIn(attemptsDir)) {
    const attemptDir = join(attemptsDir, name);
    if (await holdsOnlyCopy(attemptDir)) isSafe = (await moveToKept(attemptDir, keptDir)) && isSafe;
  }
  return isSafe;
}

/** Keeps an attempt's folder from being deleted while it holds the only copy of what the script made. */
export class OnlyCopy {
  isMarked = false;

  constructor(
    private readonly attemptDir: string,
    private readonly keptDir: string,
  ) {}

  async mark(): Promise<void> {
    this.isMarked = true;
    // This process needs no mark, and a full disk must not keep it from storing the output.
    await writeFile(join(this.attemptDir, MARK), '').catch(() => {});
  }

  async unmark(): Promise<void> {
    this.isMarked = false;
    await unlink(join(this.attemptDir, MARK)).catch(() => {});
  }

  /** Where a path of the attempt's folder will be. */
  keptPathOf(path: string): string {
    return join(this.keptDir, basename(this.attemptDir), relative(this.attemptDir, path));
  }

  /** Deletes the attempt's folder, or keeps it. */
  async dispose(): Promise<void> {
    await (this.isMarked ? moveToKept(this.attemptDir, this.keptDir) : removeTree(this.attemptDir));
  }
}
