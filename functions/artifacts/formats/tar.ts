import { nameToBytes } from '../../../shared/runtime/file-names.js';
import type { Member } from './member.js';

// GNU tar headers are written here because the tar libraries take names as UTF-8 text, and names are bytes.
const BLOCK = 512;
const NAME_BYTES = 100;
const TYPE_FLAGS = { file: '0', symlink: '2', folder: '5' };
const NOTHING = Buffer.alloc(0);

interface Fields {
  name: Buffer;
  flag: string;
  size: number;
  mode?: number;
  mtime?: number;
  target?: Buffer;
}

function writeNumber(block: Buffer, at: number, width: number, value: number): void {
  if (value < 8 ** (width - 1)) block.write(value.toString(8).padStart(width - 1, '0'), at);
  else {
    // Binary, marked by the top bit: sizes from 8 GiB.
    block.writeUInt8(0x80, at);
    block.writeBigUInt64BE(BigInt(value), at + width - 8);
  }
}

function header({ name, flag, size, mode = 0, mtime = 0, target = NOTHING }: Fields): Buffer {
  const block = Buffer.alloc(BLOCK);
  name.copy(block, 0, 0, NAME_BYTES);
  writeNumber(block, 100, 8, mode);
  writeNumber(block, 108, 8, 0);
  writeNumber(block, 116, 8, 0);
  writeNumber(block, 124, 12, size);
  writeNumber(block, 136, 12, mtime);
  block.write(`        ${flag}`, 148);
  target.copy(block, 157, 0, NAME_BYTES);
  block.write('ustar  ', 257);
  const checksum = block.reduce((sum, byte) => sum + byte, 0);
  block.write(`${checksum.toString(8).padStart(6, '0')}\0`, 148);
  return block;
}

function padding(size: number): Buffer {
  return Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);
}

/** A name that does not fit its field goes ahead of its entry, as an entry of its own. */
function* overflow(flag: 'L' | 'K', text: Buffer): Generator<Buffer> {
  if (text.length <= NAME_BYTES) return;
  const size = text.length + 1;
  yield Buffer.concat([
    header({ name: Buffer.from('././@LongLink'), flag, size }),
    text,
    Buffer.of(0),
    padding(size),
  ]);
}

export async function* tarOf(members: AsyncIterable<Member>): AsyncGenerator<Buffer> {
  for await (const { entry, content } of members) {
    const name = nameToBytes(entry.type === 'folder' ? `${entry.path}/` : entry.path);
    const target = entry.type === 'symlink' ? nameToBytes(entry.target) : NOTHING;
    const size = entry.type === 'file' ? entry.size : 0;
    const mtime = Math.max(0, Math.floor(entry.mtime_us / 1e6));
    yield* overflow('K', target);
    yield* overflow('L', name);
    yield header({ name, flag: TYPE_FLAGS[entry.type], size, mode: entry.mode & 0o777, mtime, target });
    yield* content;
    yield padding(size);
  }
  yield Buffer.alloc(2 * BLOCK);
}
