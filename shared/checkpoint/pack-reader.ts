// Reads the files that lie in a pack whole: small ones, and the large ones of format 1.
import { createHash } from 'node:crypto';
import { sha256Hex } from '../contracts/ids.js';
import { quoted } from '../runtime/file-names.js';
import { forEachSliced, readingAhead } from '../runtime/loops.js';
import { KIB } from '../runtime/units.js';
import { CheckpointDamaged } from './manifest.js';
import type { Manifest, Pack, WholeEntry } from './manifest-format.js';
import {
  type Extent,
  FIXED_HEADER_BYTES,
  joinedExtents,
  localHeaderBytes,
  memberExtents,
} from './pack-directory.js';
import { type CheckpointSource, RANGE_BYTES, readRange } from './pack-range.js';

const RANGES_AHEAD = 3;
const MEMBERS_AHEAD = 8;
/** Reading this much between two members costs less than another request. */
const BRIDGED_BYTES = 2 * KIB;

export interface PackContents {
  pack: Pack;
  files: WholeEntry[];
}

export interface PackedFile {
  entry: WholeEntry;
  /** Throws CheckpointDamaged before it ends if the bytes are not those that were saved. */
  content: AsyncIterable<Buffer>;
}

export async function filesByPack({ packs, entries }: Manifest): Promise<PackContents[]> {
  const contents = packs.map((pack): PackContents => ({ pack, files: [] }));
  await forEachSliced(entries, (entry) => {
    if ('pack' in entry) contents[entry.pack]?.files.push(entry);
  });
  // A pack may hold only blocks, or the versions of other ranks.
  return contents.filter(({ files }) => files.length > 0);
}

function largeContent(
  source: CheckpointSource,
  pack: Pack,
  offset: number,
  size: number,
): AsyncGenerator<Buffer> {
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
  { manifest }: CheckpointSource,
  entry: WholeEntry,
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
  source: CheckpointSource,
  pack: Extract<Pack, { kind: 'single' }>,
  { start, end }: Extent,
): AsyncGenerator<Buffer> {
  return largeContent(source, pack, pack.offset + start, end - start);
}

/** Gives a member's bytes from its header on, or fewer if the pack is damaged. */
type MemberReader = (member: number) => Buffer | undefined;

async function fetchWhole(source: CheckpointSource, { pack }: PackContents): Promise<MemberReader> {
  const zip = await readRange(source, pack, 0, Buffer.allocUnsafeSlow(pack.bytes));
  if (pack.kind !== 'shared' || sha256Hex(zip) !== pack.sha256)
    throw new CheckpointDamaged(source.manifest.id, `${pack.key} has the wrong SHA-256`);
  const extents = await memberExtents(pack.bytes, async ({ start, end }) => zip.subarray(start, end));
  return (member) => extents[member] && zip.subarray(extents[member].start);
}

async function fetchMembers(source: CheckpointSource, { pack, files }: PackContents): Promise<MemberReader> {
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

/** Opens a pack. A shared one is fetched at once; a single file is fetched in ranges, as its content is read. */
export async function openPack(
  source: CheckpointSource,
  { pack, files }: PackContents,
): Promise<PackedFile[]> {
  if (pack.kind === 'single') {
    return files.map((entry) => ({
      entry,
      content: verified(source, entry, largeContent(source, pack, pack.offset, entry.size)),
    }));
  }
  const picks = source.picksMembers && files.reduce((sum, { size }) => sum + size, 0) < pack.bytes * 0.75;
  const bytesOf = await (picks ? fetchMembers : fetchWhole)(source, { pack, files });
  async function* unzipped(entry: WholeEntry): AsyncGenerator<Buffer> {
    const member = bytesOf(entry.member);
    if (!member || member.length < FIXED_HEADER_BYTES)
      throw new CheckpointDamaged(source.manifest.id, `${pack.key} lacks ${quoted(entry.path)}`);
    const start = localHeaderBytes(member);
    yield member.subarray(start, start + entry.size);
  }
  return files.map((entry) => ({ entry, content: verified(source, entry, unzipped(entry)) }));
}
