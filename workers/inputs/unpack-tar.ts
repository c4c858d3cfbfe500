import { createReadStream } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { Parser, type ReadEntry } from 'tar';
import { messageOf } from '../../shared/runtime/errors.js';
import { KIB } from '../../shared/runtime/units.js';
import { ArchiveWriter, damaged, type UnpackOptions } from './archive-writer.js';

const CHUNK_BYTES = 256 * KIB;

/** Each entry must be read to its end, or resumed, before the next one comes. */
function entriesOf(bytes: Readable): AsyncIterable<ReadEntry> {
  const entries = new Readable({ objectMode: true, read() {} });
  const parser = new Parser({ strict: true });
  let current: ReadEntry | undefined;
  const fail = (why: string): void => {
    entries.destroy(damaged(why));
    current?.end();
  };
  parser.on('entry', (entry: ReadEntry) => {
    current = entry;
    entries.push(entry);
  });
  parser.on('ignoredEntry', (entry: ReadEntry) => {
    if (entry.type === 'SparseFile') fail(`${entry.path} is a sparse file. Make it again without --sparse`);
  });
  parser.on('error', (error) => fail(messageOf(error))).on('end', () => entries.push(null));
  parser.on('drain', () => bytes.resume());
  bytes.on('error', (error) => fail(messageOf(error))).on('end', () => parser.end());
  bytes.on('data', (chunk: Buffer) => parser.write(chunk) || bytes.pause());
  return entries;
}

export async function unpackTar(path: string, gzipped: boolean, options: UnpackOptions): Promise<void> {
  const writer = new ArchiveWriter(options);
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  // tar's own gunzip is synchronous, and would hold up heartbeats.
  const bytes = gzipped ? pipeline(file, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : file;
  try {
    for await (const entry of entriesOf(bytes)) {
      const { path: name, linkpath = '', type } = entry;
      if (type === 'Directory' || type === 'GNUDumpDir') await writer.addFolder(name);
      else if (type === 'SymbolicLink') await writer.addSymlink(name, linkpath);
      else if (type === 'Link') await writer.addHardLink(name, linkpath);
      else if (type === 'File' || type === 'OldFile' || type === 'ContiguousFile') {
        if (entry.size > CHUNK_BYTES) await options.budget.expect(entry.size);
        await writer.addFile(name, entry.mode ?? 0, entry);
      }
      entry.resume();
    }
    await writer.finish();
  } finally {
    bytes.destroy();
  }
}
