import { createHash } from 'node:crypto';
import { sha256Hex } from '../contracts/ids.js';
import type { Outage } from '../runtime/errors.js';
import { quoted } from '../runtime/file-names.js';
import { forEachSliced, readingAhead } from '../runtime/loops.js';
import { KIB, MIB } from '../runtime/units.js';
import { outlastOutage } from '../runtime/waiting.js';
import { type ObjectAccess, ObjectMissing } from '../storage/store.js';
import { CheckpointDamaged, packKey } from './manifest.js';
import type { FileEntry, Manifest, Pack } from './manifest-format.js';
import {
  type Extent,
  FIXED_HEADER_BYTES,
  joinedExtents,
  localHeaderBytes,
  memberExtents,
} from './pack-directory.js';

export const RANGE_BYTES = 8 * MIB;
const RANGES_AHEAD = 3;
const MEMBERS_AHEAD = 8;
/** Reading this much between two members costs less than another request. */
const BRIDGED_BYTES = 2 * KIB;

export interface PackSource {
  store: ObjectAccess;
  manifest: Manifest;
  signal: AbortSignal;
  /** If given, an outage is reported here and waited out, and reading goes on where it stopped. */
  onOutage?: (outage: Outage) => void;
  /** The reader is done with each chunk of a large file before it asks for the second after it. */
  mayReuseChunks?: boolean;
  /** Of a shared pack that is mostly not wanted, only the wanted members are fetched. */
  picksMembers?: boolean;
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

/** A part of a file that has a pack to itself. Only a whole file has a SHA-256, so nothing is verified. */
export function unverifiedPart(
  source: PackSource,
  pack: Extract<Pack, { kind: 'single' }>,
  { start, end }: Extent,
): AsyncGenerator<Buffer> {
  return largeContent(source, pack, pack.offset + start, end - start);
}

/** Gives a member's bytes from its header on, or fewer if the pack is damaged. */
type MemberReader = (member: number) => Buffer | undefined;

async function fetchWhole(
  source: PackSource,
  pack: Extract<Pack, { kind: 'shared' }>,
): Promise<MemberReader> {
  const zip = await readRange(source, pack, 0, Buffer.allocUnsafeSlow(pack.bytes));
  if (sha256Hex(zip) !== pack.sha256)
    throw new CheckpointDamaged(source.manifest.id, `${pack.key} has the wrong SHA-256`);
  const extents = await memberExtents(pack.bytes, async ({ start, end }) => zip.subarray(start, end));
  return (member) => extents[member] && zip.subarray(extents[member].start);
}

async function fetchMembers(source: PackSource, { pack, files }: PackContents): Promise<MemberReader> {
  const read = ({ start, end }: Extent): Promise<Buffer> =>
    readRange(source, pack, start, Buffer.allocUnsafe(end - start));
  const extents = await memberExtents(pack.bytes, read);
  const runs = joinedExtents(
    files.flatMap(({ member }) => extents[member] ?? []),
    BRIDGED_BYTES,
  );
  const fetched: Buffer[] = [];
  for await (const bytes of readingAhead(runs, MEMBERS_AHEAD, read)) fetched.push(bytes);
  return (member) => {
    const at = extents[member]?.start ?? -1;
    const run = runs.findIndex(({ start, end }) => start <= at && at < end);
    return fetched[run]?.subarray(at - (runs[run] as Extent).start);
  };
}

/** Opens a pack. A shared one is fetched at once; a large file is fetched in ranges, as its content is read. */
export async function openPack(source: PackSource, { pack, files }: PackContents): Promise<PackedFile[]> {
  if (pack.kind === 'single') {
    return files.map((entry) => ({
      entry,
      content: verified(source, entry, largeContent(source, pack, pack.offset, entry.size)),
    }));
  }
  const picks = source.picksMembers && files.reduce((sum, { size }) => sum + size, 0) < pack.bytes * 0.75;
  const bytesOf = await (picks ? fetchMembers(source, { pack, files }) : fetchWhole(source, pack));
  async function* unzipped(entry: FileEntry): AsyncGenerator<Buffer> {
    const member = bytesOf(entry.member);
    if (!member || member.length < FIXED_HEADER_BYTES)
      throw new CheckpointDamaged(source.manifest.id, `${pack.key} lacks ${quoted(entry.path)}`);
    const start = localHeaderBytes(member);
    yield member.subarray(start, start + entry.size);
  }
  return files.map((entry) => ({ entry, content: verified(source, entry, unzipped(entry)) }));
}
