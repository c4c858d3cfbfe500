import { createWriteStream, existsSync, rmSync, statSync } from 'node:fs';
import { lstat, mkdir, mkdtemp, readdir, realpath, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { UserError } from '../runtime/errors.js';
import type { Connection } from './connection.js';
import { EmptyOutput } from './errors.js';
import { bodyOf } from './exchange.js';
import { type CheckpointChoice, choiceQuery } from './files.js';
import { counted, type TransferOptions } from './progress.js';

const SLASH = Buffer.from('/');

export interface DownloadOptions extends CheckpointChoice, TransferOptions {
  /** Only the files that match this glob, or one of these. They may join others in a folder. */
  only?: string | string[] | undefined;
  /** Allows a destination that already holds files. Those of the same name are replaced. */
  overwrite?: boolean | undefined;
  /** Told of a link that was left out, because it may lead outside the folder. */
  onWarning?: ((message: string) => void) | undefined;
}

/** Paths are bytes here, as names need not be UTF-8. */
async function moveOnto(source: Buffer, target: Buffer): Promise<void> {
  const [from, to] = await Promise.all([lstat(source), lstat(target).catch(() => null)]);
  if (from.isDirectory() && to?.isDirectory()) {
    for (const name of await readdir(source, 'buffer'))
      await moveOnto(Buffer.concat([source, SLASH, name]), Buffer.concat([target, SLASH, name]));
  } else {
    if (to && from.isDirectory()) await rm(target);
    await rename(source, target);
  }
}

/** The first path that `moveOnto` would replace. */
async function firstClash(source: Buffer, target: Buffer): Promise<Buffer | undefined> {
  const [from, to] = await Promise.all([lstat(source), lstat(target).catch(() => null)]);
  if (!to) return undefined;
  if (!from.isDirectory() || !to.isDirectory()) return target;
  for (const name of await readdir(source, 'buffer')) {
    const clash = await firstClash(
      Buffer.concat([source, SLASH, name]),
      Buffer.concat([target, SLASH, name]),
    );
    if (clash) return clash;
  }
  return undefined;
}

/** Gives `work` an unused path below `parent`, and removes what it leaves there, also if the process exits. */
export async function withStagingFolder(
  parent: string,
  work: (partial: string) => Promise<void>,
): Promise<void> {
  let staging: string | undefined;
  const clear = (): void => void (staging && rmSync(staging, { recursive: true, force: true }));
  process.on('exit', clear);
  try {
    await mkdir(parent, { recursive: true });
    staging = await mkdtemp(join(parent, '.baton-download-'));
    await work(join(staging, 'partial'));
  } finally {
    process.off('exit', clear);
    clear();
  }
}

async function unpack(
  chunks: AsyncIterable<Buffer>,
  folder: string,
  { onWarning }: DownloadOptions,
): Promise<void> {
  const { unpackArtifact } = await import('./unpack-artifact.js');
  const entries = await unpackArtifact(chunks, folder, (message) => onWarning?.(message));
  if (entries === 0) throw new EmptyOutput("The job's output is empty. It saved nothing.");
}

/** Nothing appears at the destination until all of it has come. */
export async function download(
  connection: Connection,
  path: string,
  destination: string,
  options: DownloadOptions,
): Promise<void> {
  const target = existsSync(destination) ? await realpath(destination) : resolve(destination);
  const existing = statSync(target, { throwIfNoEntry: false });
  const isFolder = existing?.isDirectory() ?? false;
  const asArchive = !isFolder && /\.(zip|tar\.gz|tgz)$/i.test(destination);
  if (existing && !isFolder && !asArchive) throw new UserError(`${destination} is a file, not a folder.`);
  const glob = options.only === undefined ? undefined : [options.only].flat();
  if (glob && (glob.length === 0 || glob.includes('')))
    throw new UserError('The glob of the files to download is empty.');
  if (existing && !options.overwrite && (!isFolder || (!glob && (await readdir(target)).length > 0))) {
    throw new UserError(
      `${destination} ${isFolder ? 'is not empty' : 'exists'}. Name another place, or ask to overwrite it.`,
    );
  }
  const query = {
    ...choiceQuery(options),
    glob,
    format: asArchive && /\.zip$/i.test(destination) ? 'zip' : undefined,
  };

  await connection.retrying(async () => {
    const response = await connection.open('GET', path, { query });
    const total = Number(response.headers['content-length']) || null;
    const chunks = counted(bodyOf(response), { step: 'downloading', total }, options);
    await withStagingFolder(isFolder ? target : dirname(target), async (partial) => {
      await (asArchive ? pipeline(chunks, createWriteStream(partial)) : unpack(chunks, partial, options));
      const places = [Buffer.from(partial), Buffer.from(target)] as const;
      const clash = glob && !options.overwrite && (await firstClash(...places));
      if (clash) throw new UserError(`${clash} exists. Name another place, or ask to overwrite it.`);
      await moveOnto(...places);
    }).finally(() => response.destroy());
  });
}
