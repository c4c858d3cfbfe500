import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { crc32, createInflateRaw } from 'node:zlib';
import unzipper, { type CentralDirectory, type File as ZipEntry } from 'unzipper';
import { messageOf } from '../../shared/runtime/errors.js';
import { MIB } from '../../shared/runtime/units.js';
import { ArchiveWriter, type UnpackOptions } from './archive-writer.js';

const END_SIGNATURE = Buffer.from('PK\x05\x06', 'latin1');
const END_RECORD_BYTES = 22;
const LOCAL_HEADER_BYTES = 30;
const [STORED, DEFLATED] = [0, 8];
const [FILE_TYPE, SYMLINK] = [0o170000, 0o120000];
const LONGEST_LINK = 4096;
// The upper half of code page 437, which the format prescribes for names that are not UTF-8.
const CP437 =
  'ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀' +
  'αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00a0';

function damaged(why: string): Error {
  return new Error(`the archive is damaged: ${why}`);
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

async function listEntries(path: string, file: FileHandle): Promise<ZipEntry[]> {
  const { size } = await file.stat();
  const tail = await readAt(file, Math.max(0, size - END_RECORD_BYTES - 0xffff), END_RECORD_BYTES + 0xffff);
  // unzipper takes the first end record that it finds, which may belong to a .pt or .npz inside.
  const endAt = tail.lastIndexOf(END_SIGNATURE);
  if (endAt < 0) throw damaged('it is cut short');
  const opened: Readable[] = [];
  const source = {
    size: async () => size,
    stream: (start: number) => opened[opened.push(createReadStream(path, { start })) - 1],
  };
  // Its typings lack the options. Its own Open.file never closes what it opens.
  const openCustom = unzipper.Open.custom as (source: object, options: object) => Promise<CentralDirectory>;
  try {
    return (await openCustom(source, { tailSize: tail.length - endAt })).files;
  } catch (error) {
    throw damaged(`its list of files cannot be read (${messageOf(error)})`);
  } finally {
    for (const stream of opened) stream.destroy();
  }
}

function nameOf({ pathBuffer }: ZipEntry): string {
  const name = isUtf8(pathBuffer)
    ? pathBuffer.toString()
    : [...pathBuffer].map((byte) => CP437[byte - 128] ?? String.fromCharCode(byte)).join('');
  // Windows tools write backslashes, and a drive letter makes a path absolute.
  return name.replaceAll('\\', '/').replace(/^[a-z]:\//i, '/$&');
}

async function* packedBytes(file: FileHandle, entry: ZipEntry): AsyncGenerator<Buffer> {
  const header = await readAt(file, entry.offsetToLocalFileHeader, LOCAL_HEADER_BYTES);
  let at =
    entry.offsetToLocalFileHeader + LOCAL_HEADER_BYTES + header.readUInt16LE(26) + header.readUInt16LE(28);
  for (const end = at + entry.compressedSize; at < end; ) {
    const chunk = await readAt(file, at, Math.min(MIB, end - at));
    if (chunk.length === 0) return;
    at += chunk.length;
    yield chunk;
  }
}

/** unzipper checks neither the CRC nor the size, so a damaged file would pass. */
async function* contentOf(file: FileHandle, entry: ZipEntry): AsyncGenerator<Buffer> {
  const { compressionMethod: method, uncompressedSize } = entry;
  if (entry.flags & 1) throw new Error('the archive is encrypted. Make it again without a password');
  if (method !== STORED && method !== DEFLATED) {
    throw new Error(
      `the archive uses compression method ${method}. Make it again with Deflate, or as .tar.gz`,
    );
  }
  const packed = packedBytes(file, entry);
  const chunkSize = Math.min(MIB, Math.max(1024, uncompressedSize));
  const chunks: AsyncIterable<Buffer> =
    method === STORED || entry.compressedSize === 0
      ? packed
      : pipeline(Readable.from(packed, { highWaterMark: 2 }), createInflateRaw({ chunkSize }), () => {});
  let [size, sum] = [0, 0];
  try {
    for await (const chunk of chunks) {
      size += chunk.length;
      if (size > uncompressedSize) break;
      sum = crc32(chunk, sum);
      yield chunk;
    }
  } catch (error) {
    throw damaged(`${nameOf(entry)} cannot be read (${messageOf(error)})`);
  }
  if (size !== uncompressedSize || sum !== entry.crc32) throw damaged(`${nameOf(entry)} fails its checksum`);
}

export async function unpackZip(path: string, options: UnpackOptions): Promise<void> {
  const writer = new ArchiveWriter(options);
  const file = await open(path);
  try {
    const entries = await listEntries(path, file);
    await options.budget.expect(entries.reduce((total, entry) => total + entry.uncompressedSize, 0));
    for (const entry of entries) {
      const [name, mode] = [nameOf(entry), entry.externalFileAttributes >>> 16];
      // Some tools write the archive's own folder as "/".
      if (name === '/') continue;
      if (name.endsWith('/')) await writer.addFolder(name);
      else if ((mode & FILE_TYPE) === SYMLINK && entry.uncompressedSize <= LONGEST_LINK) {
        await writer.addSymlink(name, await text(contentOf(file, entry)));
      } else await writer.addFile(name, mode, contentOf(file, entry));
    }
    await writer.finish();
  } finally {
    await file.close();
  }
}
