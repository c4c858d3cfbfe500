import { pipeline, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { crc32, createInflateRaw, inflateRawSync } from 'node:zlib';
import { messageOf, Outage } from '../runtime/errors.js';
import { KIB, MIB } from '../runtime/units.js';
import { type ArchiveEntry, type ArchiveSource, BadArchive, damaged, type ReadOptions } from './archive.js';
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
  if (entry.encrypted) throw new BadArchive('the archive is encrypted. Make it again without a password');
  if (method !== STORED && method !== DEFLATED) {
    throw new BadArchive(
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
    if (error instanceof Outage) throw error;
    throw damaged(`${name} cannot be read (${messageOf(error)})`);
  }
  if (bytes !== entry.bytes || sum !== entry.crc32) throw damaged(`${name} fails its checksum`);
}

export async function* readZip(source: ArchiveSource, { expect }: ReadOptions): AsyncGenerator<ArchiveEntry> {
  if (expect) {
    let totalBytes = 0;
    for await (const entry of zipEntries(source)) totalBytes += entry.bytes;
    await expect(totalBytes);
  }
  const reader = new ZipReader(source);
  for await (const entry of zipEntries(source)) {
    const { name, mode, bytes: size } = entry;
    // Some tools write the archive's own folder as "/".
    if (name === '/') continue;
    if (name.endsWith('/')) yield { kind: 'folder', name };
    else if ((mode & FILE_TYPE) === SYMLINK && size <= LONGEST_LINK) {
      yield { kind: 'symlink', name, target: await text(contentOf(reader, entry)) };
    } else yield { kind: 'file', name, mode, size, content: contentOf(reader, entry) };
  }
}
