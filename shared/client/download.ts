import { once } from 'node:events';
import { createWriteStream, existsSync, rmSync, statSync } from 'node:fs';
import { lstat, mkdir, mkdtemp, readdir, realpath, rename, rm } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { UserError } from '../runtime/errors.js';
import type { Connection } from './connection.js';
import { bodyOf } from './exchange.js';
import { counted, type TransferOptions } from './progress.js';

export interface DownloadOptions extends TransferOptions {
  /** Default: the latest. */
  checkpoint?: string | undefined;
  /** Instead of a checkpoint, the models that the script saved outside its output folder. */
  strays?: boolean | undefined;
  /** Allows a destination that already holds files. Those of the same name are replaced. */
  overwrite?: boolean | undefined;
  /** Told of a link that was changed or left out, because it leads outside the folder. */
  onWarning?: ((message: string) => void) | undefined;
}

async function unpack(
  chunks: AsyncIterable<Buffer>,
  cwd: string,
  { onWarning }: DownloadOptions,
): Promise<void> {
  const { UnpackSync } = await import('tar/unpack');
  await mkdir(cwd);
  let failure: Error | undefined;
  // Synchronous, so that nothing is still being written when a broken download is cleared away.
  const unpacker = new UnpackSync({
    cwd,
    preserveOwner: false,
    // Weights that are all zeros are no attack.
    maxDecompressionRatio: Number.POSITIVE_INFINITY,
    onwarn: (code, message, { entry, ...details }) => {
      // tar only warns when the disk is full.
      if ('syscall' in details || !code.startsWith('TAR_ENTRY_')) failure ??= new UserError(message);
      else onWarning?.(`${(entry as { path?: string } | undefined)?.path}: ${message}`);
    },
  });
  const finished = once(unpacker, 'finish').catch((error) => {
    failure ??= error;
  });
  for await (const chunk of chunks) {
    unpacker.write(chunk);
    if (failure) throw failure;
  }
  unpacker.end();
  await finished;
  if (failure) throw failure;
}

async function moveOnto(source: string, target: string): Promise<void> {
  const [from, to] = await Promise.all([lstat(source), lstat(target).catch(() => null)]);
  if (from.isDirectory() && to?.isDirectory()) {
    for (const name of await readdir(source)) await moveOnto(join(source, name), join(target, name));
  } else {
    if (to && from.isDirectory()) await rm(target);
    await rename(source, target);
  }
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
  if (existing && !options.overwrite && (!isFolder || (await readdir(target)).length > 0)) {
    throw new UserError(
      `${destination} ${isFolder ? 'is not empty' : 'exists'}. Name another place, or ask to overwrite it.`,
    );
  }
  const query = {
    checkpoint: options.checkpoint,
    strays: options.strays ? 'true' : undefined,
    format: asArchive && /\.zip$/i.test(destination) ? 'zip' : undefined,
  };

  await connection.retrying(async () => {
    const response = await connection.open('GET', path, { query });
    const total = Number(response.headers['content-length']) || null;
    const chunks = counted(bodyOf(response), { step: 'downloading', total }, options);
    let staging: string | undefined;
    const clear = (): void => void (staging && rmSync(staging, { recursive: true, force: true }));
    process.on('exit', clear);
    try {
      await mkdir(dirname(target), { recursive: true });
      staging = await mkdtemp(join(isFolder ? target : dirname(target), '.baton-download-'));
      const partial = join(staging, 'partial');
      await (asArchive ? pipeline(chunks, createWriteStream(partial)) : unpack(chunks, partial, options));
      await moveOnto(partial, target);
    } finally {
      response.destroy();
      process.off('exit', clear);
      clear();
    }
  });
}
