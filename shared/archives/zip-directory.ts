// Reads a zip's central directory (PKWARE's APPNOTE, section 4.3) one entry at a time. The libraries do not fit
// datasets: unzipper keeps about 3 KiB for every entry, and yauzl trusts the 16-bit count of entries, so it silently
// drops files from a zip that has more than 65,535 and no Zip64 record.
import { isUtf8 } from 'node:buffer';
import { KIB } from '../runtime/units.js';
import { type ArchiveSource, damaged } from './archive.js';

export interface ZipEntry {
  name: string;
  mode: number;
  encrypted: boolean;
  method: number;
  crc32: number;
  bytes: number;
  packedBytes: number;
  headerAt: number;
}

const END = { signature: Buffer.from('PK\x05\x06', 'latin1'), bytes: 22, longestComment: 0xffff };
const ZIP64_LOCATOR = { signature: 0x07064b50, bytes: 20 };
const ENTRY = { signature: 0x02014b50, bytes: 46 };
const LOCAL_HEADER_BYTES = 30;
/** In a 32-bit field: the value is in the entry's Zip64 field. */
const IN_ZIP64 = 0xffffffff;
// The upper half of code page 437, which the format prescribes for names that are not UTF-8.
const CP437 =
  'ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀' +
  'αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u00a0';

/** Reads ahead, because a zip's entries are mostly small and in order. */
export class ZipReader {
  private window: { at: number; bytes: Buffer } = { at: 0, bytes: Buffer.alloc(0) };

  constructor(private readonly source: Pick<ArchiveSource, 'read'>) {}

  async read(at: number, length: number): Promise<Buffer> {
    if (at < this.window.at || at + length > this.window.at + this.window.bytes.length) {
      const bytes = await this.source.read(at, Math.max(length, 64 * KIB));
      if (bytes.length < length) throw damaged('it is cut short');
      this.window = { at, bytes };
    }
    return this.window.bytes.subarray(at - this.window.at, at - this.window.at + length);
  }

  async contentStart({ headerAt }: ZipEntry): Promise<number> {
    const header = await this.read(headerAt, LOCAL_HEADER_BYTES);
    return headerAt + LOCAL_HEADER_BYTES + header.readUInt16LE(26) + header.readUInt16LE(28);
  }
}

async function locateDirectory(reader: ZipReader, size: number): Promise<{ start: number; end: number }> {
  const length = Math.min(size, ZIP64_LOCATOR.bytes + END.bytes + END.longestComment);
  const tail = await reader.read(size - length, length);
  // The last one: an earlier one may belong to a .pt or .npz inside.
  const endAt = tail.lastIndexOf(END.signature, -END.bytes);
  if (endAt < 0) throw damaged('it is cut short');
  const locatorAt = endAt - ZIP64_LOCATOR.bytes;
  const isZip64 = locatorAt >= 0 && tail.readUInt32LE(locatorAt) === ZIP64_LOCATOR.signature;
  const record = isZip64 ? await reader.read(Number(tail.readBigUInt64LE(locatorAt + 8)), 56) : null;
  const start = record ? Number(record.readBigUInt64LE(48)) : tail.readUInt32LE(endAt + 16);
  return {
    start,
    end: start + (record ? Number(record.readBigUInt64LE(40)) : tail.readUInt32LE(endAt + 12)),
  };
}

function nameOf(bytes: Buffer): string {
  const name = isUtf8(bytes)
    ? bytes.toString()
    : [...bytes].map((byte) => CP437[byte - 128] ?? String.fromCharCode(byte)).join('');
  // Windows tools write backslashes, and a drive letter makes a path absolute.
  return name.replaceAll('\\', '/').replace(/^[a-z]:\//i, '/$&');
}

function widened(values: number[], extraFields: Buffer): number[] {
  let at = 0;
  while (at + 4 <= extraFields.length && extraFields.readUInt16LE(at) !== 1) {
    at += 4 + extraFields.readUInt16LE(at + 2);
  }
  return values.map((value) => {
    if (value !== IN_ZIP64 || at + 12 > extraFields.length) return value;
    at += 8;
    return Number(extraFields.readBigUInt64LE(at - 4));
  });
}

export async function* zipEntries(source: Omit<ArchiveSource, 'stream'>): AsyncGenerator<ZipEntry> {
  const reader = new ZipReader(source);
  const { start, end } = await locateDirectory(reader, source.size);
  for (let at = start; at < end; ) {
    const fixed = await reader.read(at, ENTRY.bytes);
    if (fixed.readUInt32LE(0) !== ENTRY.signature) throw damaged('its list of files cannot be read');
    const nameBytes = fixed.readUInt16LE(28);
    const rest = await reader.read(at + ENTRY.bytes, nameBytes + fixed.readUInt16LE(30));
    const narrow = [24, 20, 42].map((offset) => fixed.readUInt32LE(offset));
    const [bytes = 0, packedBytes = 0, headerAt = 0] = widened(narrow, rest.subarray(nameBytes));
    yield {
      name: nameOf(rest.subarray(0, nameBytes)),
      mode: fixed.readUInt16LE(40),
      encrypted: (fixed.readUInt16LE(8) & 1) === 1,
      method: fixed.readUInt16LE(10),
      crc32: fixed.readUInt32LE(16),
      bytes,
      packedBytes,
      headerAt,
    };
    at += ENTRY.bytes + rest.length + fixed.readUInt16LE(32);
  }
}
