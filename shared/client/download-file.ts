import type { Hash } from 'node:crypto';
import fs from 'node:fs';
import { dirname } from 'node:path';
import { UserError } from '../runtime/errors.js';
import { baseNameOf, nameToBytes } from '../runtime/file-names.js';
import type { Connection } from './connection.js';
import { withStagingFolder } from './download.js';
import { type FetchOptions, fetchFile, type ReadFileOptions } from './files.js';

export interface DownloadFileOptions extends ReadFileOptions {
  /** Allows replacing a file. */
  overwrite?: boolean | undefined;
}

export async function readFile(
  connection: Connection,
  jobId: string,
  path: string,
  options: ReadFileOptions,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  const sink = { write: (chunk: Buffer) => void chunks.push(chunk), restart: () => void chunks.splice(0) };
  await fetchFile(connection, jobId, path, sink, options);
  return Buffer.concat(chunks);
}

/** `newFile` must not exist. */
export async function fetchInto(
  newFile: string,
  connection: Connection,
  jobId: string,
  path: string,
  options: FetchOptions,
): Promise<Hash> {
  const fd = fs.openSync(newFile, 'ax');
  const sink = {
    write: (chunk: Buffer) => fs.appendFileSync(fd, chunk),
    restart: () => fs.ftruncateSync(fd),
  };
  return fetchFile(connection, jobId, path, sink, options).finally(() => fs.closeSync(fd));
}

/** Gives the file's place. Nothing appears there until all of it has come. */
export async function downloadFile(
  connection: Connection,
  jobId: string,
  path: string,
  destination: string,
  options: DownloadFileOptions,
): Promise<string> {
  const isFolder =
    destination.endsWith('/') || fs.statSync(destination, { throwIfNoEntry: false })?.isDirectory();
  const target = isFolder ? `${destination.replace(/\/$/, '')}/${baseNameOf(path)}` : destination;
  if (!options.overwrite && fs.existsSync(nameToBytes(target)))
    throw new UserError(`${target} exists. Name another place, or ask to overwrite it.`);
  await withStagingFolder(dirname(target), async (partial) => {
    await fetchInto(partial, connection, jobId, path, options);
    fs.renameSync(partial, nameToBytes(target));
  });
  return target;
}
