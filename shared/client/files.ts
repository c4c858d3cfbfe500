import { createHash, type Hash } from 'node:crypto';
import { isPlainPath, percentEncoded } from '../contracts/file-urls.js';
import type { FileList, OutputFile } from '../contracts/files.js';
import { UserError } from '../runtime/errors.js';
import { quoted } from '../runtime/file-names.js';
import type { Connection } from './connection.js';
import { ApiError } from './errors.js';
import { bodyOf } from './exchange.js';
import type { TransferOptions } from './progress.js';

const PAGE_SIZE = 10_000;

export interface CheckpointChoice {
  /** Default: the latest. */
  checkpoint?: string | undefined;
  /** Instead of a checkpoint, the models that the script saved outside its output folder. */
  strays?: boolean | undefined;
}

export interface ListFilesOptions extends CheckpointChoice {
  /** Only the files that match it, or one of them. */
  glob?: string | string[] | undefined;
}

export interface ReadFileOptions extends CheckpointChoice, TransferOptions {}

export interface FetchOptions extends ReadFileOptions {
  /** The caller has this much of the file with that ETag, and wants only the rest. */
  start?: { bytes: number; hash: Hash; etag: string } | undefined;
}

export class WrongHash extends UserError {}

/** Takes the bytes of a file in order. */
export interface FileSink {
  write(chunk: Buffer): void;
  /** The file was replaced while it was being fetched, and comes anew. */
  restart(): void;
}

export function choiceQuery({ checkpoint, strays }: CheckpointChoice): Record<string, string | undefined> {
  return { checkpoint, strays: strays ? 'true' : undefined };
}

export function isCheckpointGone(error: unknown): boolean {
  return error instanceof ApiError && error.code === 'checkpoint_not_found';
}

function filePathOf(jobId: string, path: string): string {
  if (!isPlainPath(path)) throw new UserError(`${quoted(path)} is no path inside the output folder.`);
  return `/jobs/${encodeURIComponent(jobId)}/files/${percentEncoded(path)}`;
}

/** All pages, of one checkpoint. */
export async function listFiles(
  connection: Connection,
  jobId: string,
  options: ListFilesOptions,
): Promise<Pick<FileList, 'checkpoint' | 'files'>> {
  let files: OutputFile[] = [];
  let cursor: string | undefined;
  for (;;) {
    const query = { ...choiceQuery(options), glob: options.glob, limit: PAGE_SIZE, cursor };
    try {
      const page = await connection.call<FileList>('GET', `/jobs/${encodeURIComponent(jobId)}/files`, {
        query,
      });
      files = files.concat(page.files);
      if (!page.next_cursor) return { checkpoint: page.checkpoint, files };
      cursor = page.next_cursor;
    } catch (error) {
      if (!cursor || options.checkpoint || !isCheckpointGone(error)) throw error;
      [files, cursor] = [[], undefined];
    }
  }
}

/** Goes on where a broken connection left off. The parts are verified together, as the server cannot do that. */
export async function fetchFile(
  connection: Connection,
  jobId: string,
  path: string,
  sink: FileSink,
  options: FetchOptions,
): Promise<Hash> {
  const url = filePathOf(jobId, path);
  let { hash, bytes, etag } = options.start ?? { hash: createHash('sha256'), bytes: 0, etag: '' };
  await connection.retrying(async () => {
    const headers = bytes > 0 ? { range: `bytes=${bytes}-`, 'if-range': etag } : {};
    const response = await connection.open('GET', url, { query: choiceQuery(options), headers });
    if (response.statusCode !== 206 && bytes > 0) {
      // The sink holds only the rest, so it cannot take the file from its beginning.
      if (options.start) {
        response.destroy();
        throw new WrongHash(`${quoted(path)} is no longer the same file.`);
      }
      sink.restart();
      [hash, bytes] = [createHash('sha256'), 0];
    }
    etag = response.headers.etag ?? '';
    const total = bytes + Number(response.headers['content-length']) || null;
    for await (const chunk of bodyOf(response)) {
      sink.write(chunk);
      hash.update(chunk);
      bytes += chunk.length;
      options.onProgress?.({ step: 'downloading', bytes, total });
    }
  });
  if (etag.includes(hash.copy().digest('hex'))) return hash;
  throw new WrongHash(
    `${quoted(path)} is damaged: it has the wrong SHA-256. An earlier checkpoint may have it whole.`,
  );
}
