// How an output folder gets from an attempt into the cache. All that is known of it there is in its name, so one
// rename adds or takes it, also for workers that share the cache.
import { lstat, mkdir, readlink, rename, symlink } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { randomToken } from '../../shared/contracts/ids.js';
import { namesIn } from './folders.js';
import { holdsOnlyCopy } from './kept-output.js';

/** In an attempt's folder: a link to its output folder, for whoever clears up after a crash. */
const OUTPUT_LINK = 'output-folder';
/** In a run's folder: the outputs that its restores are reading. */
export const LENT = 'lent';
const NAME = /^([a-z][0-9a-z]{13})\.(\d+)\.[0-9a-z]+(\.orphan)?$/;

export interface LeftOutput {
  name: string;
  jobId: string;
  leftAt: number;
  /** Its worker or its supervisor died, or could not see all processes, so the job's processes may not be gone. */
  isOrphan: boolean;
}

export function nameOfOutput(jobId: string, isOrphan = false): string {
  return `${jobId}.${Date.now()}.${randomToken()}${isOrphan ? '.orphan' : ''}`;
}

/** Newest first. */
export async function outputsIn(folder: string): Promise<LeftOutput[]> {
  const outputs = (await namesIn(folder)).flatMap((name) => {
    const [, jobId, leftAt, orphan] = NAME.exec(name) ?? [];
    return jobId ? { name, jobId, leftAt: Number(leftAt), isOrphan: Boolean(orphan) } : [];
  });
  return outputs.sort((a, b) => b.leftAt - a.leftAt);
}

export async function noteOutputFolder(attemptDir: string, outputDir: string): Promise<void> {
  await symlink(relative(attemptDir, outputDir), join(attemptDir, OUTPUT_LINK)).catch(() => {});
}

export async function moveInto(outputsDir: string, from: string, name: string): Promise<void> {
  await mkdir(outputsDir, { recursive: true, mode: 0o700 });
  await rename(from, join(outputsDir, name));
}

/**
 * Moves an attempt's output folder into the cache. The script may put a link in the place of any folder on the way,
 * even now, so each is moved out of its reach before it is entered.
 */
export async function leaveOutput(attemptDir: string, outputsDir: string, name: string): Promise<void> {
  let reached = attemptDir;
  for (const step of (await readlink(join(attemptDir, OUTPUT_LINK))).split(sep)) {
    const aside = join(attemptDir, `aside-${randomToken()}`);
    if (step === '' || step === '..') return;
    await rename(join(reached, step), aside);
    if (!(await lstat(aside)).isDirectory()) return;
    reached = aside;
  }
  await moveInto(outputsDir, reached, name);
}

/** Saves the outputs of a run that is over, except those that go to `kept/`. */
export async function salvageOutputs(runDir: string, outputsDir: string): Promise<void> {
  for (const { name } of await outputsIn(join(runDir, LENT))) {
    await moveInto(outputsDir, join(runDir, LENT, name), name).catch(() => {});
  }
  for (const name of await namesIn(join(runDir, 'attempts'))) {
    const [attemptDir, jobId = ''] = [join(runDir, 'attempts', name), name.split('-')[0]];
    if (await holdsOnlyCopy(attemptDir)) continue;
    await leaveOutput(attemptDir, outputsDir, nameOfOutput(jobId, true)).catch(() => {});
  }
}
