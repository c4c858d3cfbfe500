import { promisify } from 'node:util';
import { constants, crc32, deflateRaw, deflateRawSync } from 'node:zlib';
import { KIB } from '../../../shared/runtime/units.js';

const deflate = promisify(deflateRaw);
const HEADER = Buffer.from('1f8b0800000000000003', 'hex');
const FINAL_BLOCK = Buffer.from('0300', 'hex');
const SAMPLE_BYTES = 8 * KIB;
const LARGEST_STORED_BLOCK = 0xffff;

/** Weights shrink by a fifth at best, and deflating them is thirty times slower than copying them. */
function isWorthDeflating(block: Buffer): boolean {
  const sample = block.subarray(block.length >> 1).subarray(0, SAMPLE_BYTES);
  return (
    block.length < 8 * SAMPLE_BYTES || deflateRawSync(sample, { level: 1 }).length < 0.65 * sample.length
  );
}

function stored(block: Buffer): Buffer {
  const pieces: Buffer[] = [];
  for (let at = 0; at < block.length; at += LARGEST_STORED_BLOCK) {
    const piece = block.subarray(at, at + LARGEST_STORED_BLOCK);
    const head = Buffer.alloc(5);
    head.writeUInt16LE(piece.length, 1);
    head.writeUInt16LE(piece.length ^ 0xffff, 3);
    pieces.push(head, piece);
  }
  return Buffer.concat(pieces);
}

/** One ordinary gzip stream, in which each block given is deflated only if that pays. */
export async function* gzipOf(blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  yield HEADER;
  let checksum = 0;
  let size = 0;
  for await (const block of blocks) {
    checksum = crc32(block, checksum);
    size += block.length;
    // A sync flush ends on a whole byte and leaves the stream open, so the pieces can be joined.
    yield isWorthDeflating(block)
      ? await deflate(block, { level: 1, finishFlush: constants.Z_SYNC_FLUSH, chunkSize: 256 * KIB })
      : stored(block);
  }
  const trailer = Buffer.alloc(8);
  trailer.writeUInt32LE(checksum, 0);
  trailer.writeUInt32LE(size % 2 ** 32, 4);
  yield Buffer.concat([FINAL_BLOCK, trailer]);
}
