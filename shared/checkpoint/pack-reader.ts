import { createHash } from 'node:crypto';
import type { CentralDirectory } from 'unzipper';
import { sha256Hex } from '../contracts/ids.js';
import type { Outage } from '../runtime/errors.js';
import { quoted } from '../runtime/file-names.js';
import { forEachSliced, readingAhead } from '../runtime/loops.js';
import { MIB } from '../runtime/units.js';
import { outlastOutage } from '../runtime/waiting.js';
import { type ObjectAccess, ObjectMissing } from '../storage/store.js';
import { CheckpointDamaged, packKey } from './manifest.js';
import type { FileEntry, Manifest, Pack } from './manifest-format.js';

const RANGE_BYTES = 8 * MIB;
const RANGES_AHEAD = 3;
const END_RECORD_BYTES = 22;
export const FIXED_HEADER_BYTES = 30;

export interface PackSource {
  store: ObjectAccess;
  manifest: Manifest;
  signal: AbortSignal;
  /** If given, an outage is reported here and waited out, and reading goes on where it stopped. */
  onOutage?: (outage: Outage) => void;
  /** The reader is done with each chunk of a large file before it asks for the second after it. */
  mayReuseChunks?: boolean;
}

export interface PackContents {
  pack: Pack;
  files: FileEntry[];
}

export interface PackedFile {
  entry: FileEntry;
  /** Throws CheckpointDamaged before it ends if the bytes are not those that were saved. */
  content: AsyncIterable<Buffer>;
}

/** The length of the zip header that `bytes` begin with: its fixed fields, the name, and the extra field. */
export function localHeaderBytes(bytes: Buffer): number {
  return FIXED_HEADER_BYTES + bytes.readUInt16LE(26) + bytes.readUInt16LE(28);
}

export async function filesByPack({ packs, entries }: Manifest): Promise<PackContents[]> {
  const contents = packs.map((pack): PackContents => ({ pack, files: [] }));
  await forEachSliced(entries, (entry) => {
    if (entry.type === 'file') contents[entry.pack]?.files.push(entry);
  });
  // A pack may hold only the versions of other ranks.
  return contents.filter(({ files }) => files.length > 0);
}

/** Fills `into` from `start` on, and gives the part that was filled. */
async function readRange(source: PackSource, pack: Pack, start: number, into: Buffer): Promise<Buffer> {
  const { store, manifest, signal, onOutage } = source;
  const read = async (): Promise<Buffer> => {
    const range = { start, end: start + into.length };
    let filled = 0;
    for await (const chunk of await store.get(packKey(manifest.job_id, pack), { range, signal })) {
      filled += chunk.copy(into, filled);
    }
    return into.subarray(0, filled);
  };
  try {
    return await (onOutage ? outlastOutage(read, signal, onOutage) : read());
  } catch (error) {
    throw error instanceof ObjectMissing ? new CheckpointDamaged(manifest.id, error.message) : error;
  }
}

function largeContent(source: PackSource, pack: Pack, offset: number, size: number): AsyncGenerator<Buffer> {
  const starts = Array.from({ length: Math.ceil(size / RANGE_BYTES) }, (_, index) => index * RANGE_BYTES);
  const used: Buffer[] = [];
  return readingAhead(starts, RANGES_AHEAD, (start) => {
    const length = Math.min(RANGE_BYTES, size - start);
    const buffer = (used.length > RANGES_AHEAD && used.shift()) || Buffer.allocUnsafeSlow(length);
    if (source.mayReuseChunks) used.push(buffer);
    return readRange(source, pack, offset + start, buffer.subarray(0, length));
  });
}

async function* verified(
  { manifest }: PackSource,
  entry: FileEntry,
  chunks: AsyncIterable<Buffer>,
): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of chunks) {
    hash.update(chunk);
    size += chunk.length;
    yield chunk;
  }
  if (size !== entry.size || hash.digest('hex') !== entry.sha256) {
    throw new CheckpointDamaged(manifest.id, `${quoted(entry.path)} has the wrong SHA-256`);
  }
}

/** Opens a pack. A shared one is fetched whole; a large file is fetched in ranges, as its content is read. */
export async function openPack(source: PackSource, { pack, files }: PackContents): Promise<PackedFile[]> {
  if (pack.kind === 'single') {
    return files.map((entry) => ({
      entry,
      content: verified(source, entry, largeContent(source, pack, pack.offset, entry.size)),
    }));
  }
  const damaged = (why: string): Error => new CheckpointDamaged(source.manifest.id, `${pack.key} ${why}`);
  const zip = await readRange(source, pack, 0, Buffer.allocUnsafeSlow(pack.bytes));
  // Checked first: unzipper checks nothing, and can hang on a broken zip.
  if (sha256Hex(zip) !== pack.sha256) throw damaged('has the wrong SHA-256');
  const { Open } = (await import('unzipper')).default;
  // Left to search for the end record, unzipper can find its signature in a file's content instead.
  const openBuffer: (zip: Buffer, options: { tailSize: number }) => Promise<CentralDirectory> = Open.buffer;
  const directory = await openBuffer(zip, { tailSize: END_RECORD_BYTES });
  async function* unzipped(entry: FileEntry): AsyncGenerator<Buffer> {
    const member = directory.files[entry.member];
    if (!member) throw damaged(`lacks ${quoted(entry.path)}`);
    // Members are stored as they are, and a slice costs a hundredth of the streams behind `member.buffer()`.
    const start =
      member.offsetToLocalFileHeader + localHeaderBytes(zip.subarray(member.offsetToLocalFileHeader));
    yield zip.subarray(start, start + member.compressedSize);
  }
  return files.map((entry) => ({ entry, content: verified(source, entry, unzipped(entry)) }));
}
