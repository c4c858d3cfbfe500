import { constants } from 'node:fs';
import { crc32 } from 'node:zlib';
import type { Entry } from '../../../shared/checkpoint/manifest-format.js';
import { nameToBytes } from '../../../shared/runtime/file-names.js';
import type { Member } from './member.js';

// Written here because archiver changes some names, and emits the whole central directory in one
// synchronous burst. Packs are small enough for that; an artifact of any number of files is not.
const FILE_TYPES = { file: constants.S_IFREG, folder: constants.S_IFDIR, symlink: constants.S_IFLNK };
const MAX_16 = 0xffff;
const MAX_32 = 0xffffffff;
const VERSION = 20;
const VERSION_ZIP64 = 45;
const MADE_ON_UNIX = 3 << 8;
const SIZES_FOLLOW = 1 << 3;
const UTF8_NAME = 1 << 11;
const RECORDS_PER_BATCH = 1000;

type Field = [bytes: 1 | 2 | 4 | 8, value: number];

function fields(...list: Field[]): Buffer {
  const buffer = Buffer.allocUnsafe(list.reduce((sum, [bytes]) => sum + bytes, 0));
  let at = 0;
  for (const [bytes, value] of list) {
    at = bytes === 8 ? buffer.writeBigUInt64LE(BigInt(value), at) : buffer.writeUIntLE(value, at, bytes);
  }
  return buffer;
}

function dosTime(seconds: number): number {
  const date = new Date(Math.max(seconds * 1000, Date.UTC(1980, 0)));
  const day = ((date.getUTCFullYear() - 1980) << 9) | ((date.getUTCMonth() + 1) << 5) | date.getUTCDate();
  return (
    day * 2 ** 16 + ((date.getUTCHours() << 11) | (date.getUTCMinutes() << 5) | (date.getUTCSeconds() >> 1))
  );
}

/** The two headers of a member, and the record that follows its content. */
function recordsOf(
  entry: Entry,
  size: number,
  offset: number,
): {
  local: Buffer;
  after: (checksum: number) => Buffer;
  central: (checksum: number) => Buffer;
} {
  const name = nameToBytes(entry.type === 'folder' ? `${entry.path}/` : entry.path);
  const seconds = Math.min(2 ** 31 - 1, Math.max(0, Math.floor(entry.mtime_us / 1e6)));
  const wide = size >= MAX_32 || offset >= MAX_32;
  const version = wide ? VERSION_ZIP64 : VERSION;
  const flags = SIZES_FOLLOW | (entry.path.isWellFormed() ? UTF8_NAME : 0);
  const extra = (...wideValues: number[]): Buffer =>
    Buffer.concat([
      wide
        ? fields([2, 1], [2, 8 * wideValues.length], ...wideValues.map((value): Field => [8, value]))
        : Buffer.alloc(0),
      fields([2, 0x5455], [2, 5], [1, 1], [4, seconds]),
    ]);
  const shared = (checksum: number, extraBytes: number): Buffer => {
    const narrowSize: Field = [4, wide ? MAX_32 : size];
    const start = fields([2, version], [2, flags], [2, 0], [4, dosTime(seconds)], [4, checksum]);
    return Buffer.concat([start, fields(narrowSize, narrowSize, [2, name.length], [2, extraBytes])]);
  };
  const localExtra = extra(size, size);
  const centralExtra = extra(size, size, offset);
  const attributes = (FILE_TYPES[entry.type] | (entry.mode & 0o777)) * 2 ** 16;
  return {
    local: Buffer.concat([fields([4, 0x04034b50]), shared(0, localExtra.length), name, localExtra]),
    after: (checksum) => fields([4, 0x08074b50], [4, checksum], [wide ? 8 : 4, size], [wide ? 8 : 4, size]),
    central: (checksum) =>
      Buffer.concat([
        fields([4, 0x02014b50], [2, MADE_ON_UNIX | version]),
        shared(checksum, centralExtra.length),
        fields([2, 0], [2, 0], [2, 0], [4, attributes], [4, wide ? MAX_32 : offset]),
        name,
        centralExtra,
      ]),
  };
}

function* endRecords(count: number, start: number, size: number): Generator<Buffer> {
  if (count >= MAX_16 || start + size >= MAX_32) {
    yield fields([4, 0x06064b50], [8, 44], [2, VERSION_ZIP64], [2, VERSION_ZIP64], [8, 0]);
    yield fields([8, count], [8, count], [8, size], [8, start]);
    yield fields([4, 0x07064b50], [4, 0], [8, start + size], [4, 1]);
  }
  const narrowCount: Field = [2, Math.min(count, MAX_16)];
  yield fields([4, 0x06054b50], [4, 0], narrowCount, narrowCount);
  yield fields([4, Math.min(size, MAX_32)], [4, Math.min(start, MAX_32)], [2, 0]);
}

/** A zip of stored members, with Zip64 where sizes or counts need it. */
export async function* zipOf(members: AsyncIterable<Member>): AsyncGenerator<Buffer> {
  const directory: Buffer[] = [];
  let batch: Buffer[] = [];
  let count = 0;
  let offset = 0;
  for await (const { entry, content } of members) {
    const target = entry.type === 'symlink' ? nameToBytes(entry.target) : undefined;
    const size = entry.type === 'file' ? entry.size : (target?.length ?? 0);
    const records = recordsOf(entry, size, offset);
    yield records.local;
    let checksum = 0;
    for await (const chunk of target ? [target] : content) {
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
    const after = records.after(checksum);
    yield after;
    offset += records.local.length + size + after.length;
    batch.push(records.central(checksum));
    if (++count % RECORDS_PER_BATCH === 0) {
      directory.push(Buffer.concat(batch));
      batch = [];
    }
  }
  directory.push(Buffer.concat(batch));
  yield* directory;
  yield* endRecords(
    count,
    offset,
    directory.reduce((sum, { length }) => sum + length, 0),
  );
}
