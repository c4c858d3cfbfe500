import { chmod, lutimes, mkdir, rmdir, symlink, unlink } from 'node:fs/promises';
import { readManifest } from '../../../shared/checkpoint/manifest.js';
import { type Entry, type Manifest, manifestFor } from '../../../shared/checkpoint/manifest-format.js';
import { filesByPack, openPack, type PackContents } from '../../../shared/checkpoint/pack-reader.js';
import { codeOf, type Outage } from '../../../shared/runtime/errors.js';
import { movableTarget, nameToBytes, pathOnDisk } from '../../../shared/runtime/file-names.js';
import { forEachSliced, inParallel } from '../../../shared/runtime/loops.js';
import { outlastOutage } from '../../../shared/runtime/waiting.js';
import { totalSize } from '../../../shared/storage/objects.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import type { OutputReuse } from '../../disk/reusable-outputs.js';
import { excludedBy } from '../files/exclude.js';
import { listFolder, look } from '../files/listing.js';
import { BlockFiles } from './block-files.js';
import { candidatesIn } from './candidates.js';
import { reuseBlocks } from './reuse-blocks.js';
import { reuseFiles } from './reuse-files.js';
import { timeOf, writeFile } from './write-file.js';

const PACKS_AT_ONCE = 3;
const FILES_AT_ONCE = 8;

export interface RestoreOptions {
  store: ObjectAccess;
  jobId: string;
  checkpointId: string;
  /** Whatever it holds is replaced, except for excluded paths. */
  into: string;
  signal: AbortSignal;
  /** The path by which a script will know the folder, if a sandbox makes that differ from `into`. */
  visibleAs?: string;
  exclude?: string[];
  /** Of the node whose own versions are wanted. By default, the lowest that wrote each file. */
  rank?: number | undefined;
  /** Files that earlier attempts left on this machine are taken from there. */
  reuse?: OutputReuse | undefined;
  onReused?: (reusedBytes: number, allBytes: number) => void;
  /** If given, an outage is reported here and waited out, with nothing fetched twice. */
  onOutage?: (outage: Outage) => void;
}

async function emptyFolder({ into, exclude = [], signal }: RestoreOptions): Promise<void> {
  const listing = await listFolder(into, { excluded: excludedBy(exclude), signal });
  const folders: string[] = [];
  for (const { path, type, mode } of listing.values()) {
    if (type !== 'folder') await unlink(pathOnDisk(into, path));
    else {
      folders.push(path);
      if (!(mode & 0o200)) await chmod(pathOnDisk(into, path), mode | 0o700);
    }
  }
  for (const path of folders.reverse()) {
    await rmdir(pathOnDisk(into, path)).catch((error) => {
      // It holds something excluded.
      if (codeOf(error) !== 'ENOTEMPTY') throw error;
    });
  }
}

async function makeFolder(into: string, path: string): Promise<void> {
  await mkdir(pathOnDisk(into, path)).catch(async (error) => {
    if ((await look(into, path))?.type !== 'folder') throw error;
  });
}

/** Takes what it can from this machine's disk, and returns the packs of whole files that are left to download. */
async function packsAfterReuse(large: BlockFiles, options: RestoreOptions): Promise<PackContents[]> {
  const { reuse, signal, onReused } = options;
  const packs = await filesByPack(large.manifest);
  const whole = packs.flatMap(({ files }) => files);
  const all = [...whole, ...large.entries];
  const reused = await reuse?.withEarlier(async (folders) => {
    if (folders.length === 0) return undefined;
    const candidates = await candidatesIn(folders, all, options);
    const blockBytes = await reuseBlocks(candidates, large, { ...options, manifest: large.manifest });
    const files = await reuseFiles(candidates, whole, options);
    const bytes = blockBytes + totalSize([...files]);
    if (bytes > 0) onReused?.(bytes, totalSize(all));
    return files;
  }, signal);
  if (!reused) return packs;
  return packs
    .map(({ pack, files }) => ({ pack, files: files.filter((entry) => !reused.has(entry)) }))
    .filter(({ files }) => files.length > 0);
}

/** Makes a folder what a checkpoint holds. Throws CheckpointDamaged, NewerFormat, or an error of the store or disk. */
export async function restoreCheckpoint(options: RestoreOptions): Promise<Manifest> {
  const { store, jobId, checkpointId, into, signal, visibleAs = into, onOutage } = options;
  const read = (): Promise<Manifest> => readManifest(store, jobId, checkpointId, signal);
  const whole = await (onOutage ? outlastOutage(read, signal, onOutage) : read());
  const manifest = manifestFor(whole, options.rank ?? 0);
  await mkdir(into, { recursive: true });
  await emptyFolder(options);

  const folders: Entry[] = [];
  const links: Extract<Entry, { type: 'symlink' }>[] = [];
  await forEachSliced(manifest.entries, (entry) => {
    if (entry.type === 'folder') folders.push(entry);
    if (entry.type === 'symlink') links.push(entry);
  });
  await inParallel(folders, 1, signal, ({ path }) => makeFolder(into, path));
  const large = await BlockFiles.of(manifest, into);
  const source = { store, manifest, onOutage, mayReuseChunks: true };
  const downloads = [
    (signal: AbortSignal) => large.complete({ ...source, signal }),
    ...(await packsAfterReuse(large, options)).map((contents) => async (signal: AbortSignal) => {
      const files = await openPack({ ...source, signal }, contents);
      await inParallel(files, FILES_AT_ONCE, signal, (file) => writeFile(into, file));
    }),
  ];
  await inParallel(downloads, PACKS_AT_ONCE, signal, (download, signal) => download(signal));
  const moved = visibleAs !== manifest.output_path;
  await inParallel(links, FILES_AT_ONCE, signal, async (link) => {
    const target = moved ? movableTarget(link.path, link.target, manifest.output_path) : link.target;
    await symlink(nameToBytes(target), pathOnDisk(into, link.path));
    await lutimes(pathOnDisk(into, link.path), timeOf(link), timeOf(link));
  });
  // Last, and from the inside out: filling a folder changes its mtime, and its mode may forbid filling it.
  await inParallel(folders.reverse(), 1, signal, async (folder) => {
    await lutimes(pathOnDisk(into, folder.path), timeOf(folder), timeOf(folder));
    await chmod(pathOnDisk(into, folder.path), folder.mode);
  });
  return whole;
}
