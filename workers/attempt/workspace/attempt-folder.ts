import { mkdir } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { isWithin } from '../../disk/folders.js';
import type { Share } from '../../process/sandbox.js';

/** What a sandbox shows of an attempt's folder. Checkpoints hold these paths, so they must never change. */
const SHOWN = {
  job: { inside: '/baton/job', writable: true },
  inputs: { inside: '/baton/inputs', writable: false },
  run: { inside: '/baton/run', writable: true },
  tmp: { inside: '/tmp', writable: true },
};

export function attemptShares(folder: string): Share[] {
  return Object.entries(SHOWN).map(([name, shown]) => ({ host: join(folder, name), ...shown }));
}

export async function makeAttemptFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const parts = ['job', 'inputs/jobs', 'run/home', 'tmp', 'spool'];
  await Promise.all(parts.map((part) => mkdir(join(folder, part), { recursive: true })));
}

/** Where a process that has these shares finds a path of the host. */
export function pathInside(shares: Share[], host: string): string {
  const share = shares.findLast((candidate) => isWithin(candidate.host, host));
  return share ? join(share.inside, relative(share.host, host)) : host;
}
