import { open } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { crc32, createInflateRaw, inflateRawSync } from 'node:zlib';
import { messageOf } from '../../shared/runtime/errors.js';
import { KIB, MIB } from '../../shared/runtime/units.js';
import { ArchiveWriter, damaged, type UnpackOptions } from './archive-writer.js';
import { type ZipEntry, ZipReader, zipEntries } from './zip-directory.js';

const [STORED, DEFLATED] = [0, 8];
const [FILE_TYPE, SYMLINK] = [0o170000, 0o120000];
const LONGEST_LINK = 4096;
/** Up to here, inflating takes less time than setting up a stream. */
const SMALL_BYTES = 256 * KIB;

async function* packedChunks(reader: ZipReader, start: number, length: number): AsyncGenerator<Buffer> {
  for (let done = 0; done < length; done += MIB)
    yield await reader.read(start + done, Math.min(MIB, length - done));
}

async function chunksOf(reader: ZipReader, entry: ZipEntry): Promise<AsyncIterable<Buffer> | Buffer[]> {
  const { method, bytes, packedBytes } = entry;
  const start = await reader.contentStart(entry);
  const packed = packedChunks(reader, start, packedBytes);
  if (method === STORED || packedBytes === 0) return packed;
  if (Math.max(bytes, packedBytes) <= SMALL_BYTES) {
    return [inflateRawSync(await reader.read(start, packedBytes), { maxOutputLength: bytes + 1 })];
  }
  return pipeline(
    Readable.from(packed, { highWaterMark: 2 }),
    createInflateRaw({ chunkSize: MIB }),
    () => {},
  );
}

async function* contentOf(reader: ZipReader, entry: ZipEntry): AsyncGenerator<Buffer> {
  const { name, method } = entry;
  if (entry.encrypted) throw new Error('the archive is encrypted. Make it again without a password');
  if (method !== STORED && method !== DEFLATED) {
    throw new Error(
      `the archive uses compression method ${method}. Make it again with Deflate, or as .tar.gz`,
    );
  }
  let [bytes, sum] = [0, 0];
  try {
    for await (const chunk of await chunksOf(reader, entry)) {
      bytes += chunk.length;
      if (bytes > entry.bytes) break;
      if (chunk.length === 0) continue;
      sum = crc32(chunk, sum);
      yield chunk;
    }
  } catch (error) {
    throw damaged(`${name} cannot be read (${messageOf(error)})`);
  }
  if (bytes !== entry.bytes || sum !== entry.crc32) throw damaged(`${name} fails its checksum`);
}

export async function unpackZip(path: string, options: UnpackOptions): Promise<void> {
  const writer = new ArchiveWriter(options);
  const file = await open(path);
  try {
    let totalBytes = 0;
    for await (const entry of zipEntries(file)) totalBytes += entry.bytes;
    await options.budget.expect(totalBytes);
    const reader = new ZipReader(file);
    for await (const entry of zipEntries(file)) {
      const { name, mode } = entry;
      // Some tools write the archive's own folder as "/".
      if (name === '/') continue;
      if (name.endsWith('/')) await writer.addFolder(name);
      else if ((mode & FILE_TYPE) === SYMLINK && entry.bytes <= LONGEST_LINK) {
        await writer.addSymlink(name, await text(contentOf(reader, entry)));
      } else await writer.addFile(name, mode, contentOf(reader, entry));
    }
    await writer.finish();
  } finally {
    await file.close();
  }
}
