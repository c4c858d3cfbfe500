import { constants } from 'node:fs';
import { copyFile, mkdir, readFile, stat, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { descriptors } from '../../../shared/runtime/descriptors.js';
import { inParallel } from '../../../shared/runtime/loops.js';
import { formatBytes, MIB } from '../../../shared/runtime/units.js';
import type { Found } from '../files/listing.js';
import { contentOf, OutputMoved } from '../files/read-listed.js';
import { bytesOf, type PlannedPack } from './pack-plan.js';

/** Left free for the script's own next save. */
const SPARE_DISK_BYTES = 64 * MIB;

export interface LargeSource {
  kind: 'blocks';
  files: Found[];
  open(): Promise<number>;
  /** Told about how much of the file the store has so far, and how much of that it had already. */
  onProgress?(done: number, skipped: number): void;
}

/** The content of one planned pack. That of a shared pack is read again if its upload fails. */
export type PackSource = { kind: 'shared'; files: Found[]; read(): Promise<Buffer[]> } | LargeSource;

/** Opens the content of a listed file. */
export type Opener = (found: Found) => Promise<number>;

async function readSmallFiles(open: Opener, files: Found[]): Promise<Buffer[]> {
  const contents = files.map((): Buffer => Buffer.alloc(0));
  await inParallel(files.entries(), 8, undefined, async ([index, file]) => {
    if (file.size === 0) return;
    for await (const whole of contentOf(() => open(file), file)) contents[index] = whole;
  });
  return contents;
}

/** Reads the output folder itself, for when no process is left to change it. */
export function sourcesInPlace(open: Opener, plan: PlannedPack[]): PackSource[] {
  return plan.map(({ kind, files }) => {
    if (kind === 'shared') return { kind, files, read: () => readSmallFiles(open, files) };
    return { kind, files, open: () => open(files[0] as Found) };
  });
}

async function spoolSmallFiles(open: Opener, files: Found[], copy: string): Promise<PackSource> {
  await writeFile(copy, Buffer.concat(await readSmallFiles(open, files)));
  const read = async (): Promise<Buffer[]> => {
    const all = await readFile(copy);
    let end = 0;
    return files.map(({ size }) => {
      end += size;
      return all.subarray(end - size, end);
    });
  };
  return { kind: 'shared', files, read };
}

async function spoolLargeFile(open: Opener, file: Found, copy: string): Promise<PackSource> {
  const fd = await open(file);
  try {
    const { atimeMs, mtimeMs } = await descriptors.stat(fd);
    // copyFile opens it anew: only Linux can do that by descriptor, and a restored file would count as read.
    if (atimeMs === mtimeMs || process.platform !== 'linux')
      await writeFile(
        copy,
        contentOf(() => open(file), file),
      );
    else await copyFile(`/proc/self/fd/${fd}`, copy, constants.COPYFILE_FICLONE);
    if ((await stat(copy)).size < file.size) throw new OutputMoved(file.path);
  } finally {
    await descriptors.close(fd);
  }
  return { kind: 'blocks', files: [file], open: () => descriptors.open(copy, 'r') };
}

/** Whether copies share their blocks with the original, and so take no room. */
async function canClone(spool: string): Promise<boolean> {
  const probe = join(spool, 'probe');
  await writeFile(probe, 'x');
  return copyFile(probe, `${probe}-clone`, constants.COPYFILE_FICLONE_FORCE).then(
    () => true,
    () => false,
  );
}

type MakeRoom = (bytes: number) => Promise<unknown>;

async function checkRoom(spool: string, plan: PlannedPack[], makeRoom: MakeRoom | undefined): Promise<void> {
  const roomFor = (packs: PlannedPack[]): number =>
    bytesOf(packs) + Math.min(bytesOf(packs), SPARE_DISK_BYTES);
  const fits = (bytes: number): Promise<boolean> =>
    statfs(spool).then(({ bavail, bsize }) => bytes <= bavail * bsize);
  if (await fits(roomFor(plan))) return;
  const needed = roomFor((await canClone(spool)) ? plan.filter(({ kind }) => kind === 'shared') : plan);
  // What other jobs left in the cache counted as free disk when this job was given to the worker.
  await makeRoom?.(needed);
  if (await fits(needed)) return;
  throw new Error(
    `the worker's disk has no room for a copy of the ${formatBytes(bytesOf(plan))} that changed; ` +
      'ask for more with min_disk_gb, or save less',
  );
}

/** Copies the planned files, each as far as it was listed, into the new folder `spool`. */
export async function spoolSources(
  open: Opener,
  plan: PlannedPack[],
  spool: string,
  signal: AbortSignal,
  makeRoom?: MakeRoom,
): Promise<PackSource[]> {
  await mkdir(spool, { recursive: true });
  await checkRoom(spool, plan, makeRoom);
  const sources: PackSource[] = [];
  // Two at a time leaves half of Node's file threads to everything else.
  await inParallel(plan.entries(), 2, signal, async ([index, { kind, files }]) => {
    const copy = join(spool, String(index));
    sources[index] = await (kind === 'shared'
      ? spoolSmallFiles(open, files, copy)
      : spoolLargeFile(open, files[0] as Found, copy));
  });
  return sources;
}
