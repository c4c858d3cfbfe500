// How a large file is cut into blocks. Any cut restores rightly; a good one makes the next save share more of them.
import { LARGEST_BLOCK } from '../../../shared/checkpoint/manifest-format.js';
import { fill } from '../../../shared/runtime/descriptors.js';
import { KIB } from '../../../shared/runtime/units.js';
import type { Found } from './listing.js';
import { OutputMoved } from './read-listed.js';
import { tensorsIn } from './tensors.js';

/** Every manifest lists every block, so smaller tensors stay with their neighbours. */
const LEAST_TENSOR_BYTES = 32 * KIB;

/** Blocks that follow each other in a file, and take one read. It is no longer than the largest block. */
export interface Span {
  start: number;
  bytes: number;
  sizes: number[];
}

/** The sizes of the blocks. A tensor gives the same ones wherever it lies, in whichever file. */
export async function cutIntoBlocks(fd: number, size: number): Promise<number[]> {
  const sizes: number[] = [];
  let at = 0;
  const cutUpTo = (end: number): void => {
    for (; at < end; at += sizes.at(-1) as number) sizes.push(Math.min(LARGEST_BLOCK, end - at));
  };
  for (const { start, end } of (await tensorsIn(fd, size, LEAST_TENSOR_BYTES)).sort(
    (a, b) => a.start - b.start,
  )) {
    if (start < at || end > size) continue;
    cutUpTo(start);
    cutUpTo(end);
  }
  cutUpTo(size);
  return sizes;
}

export function* spansOf(sizes: number[]): Generator<Span> {
  let span: Span = { start: 0, bytes: 0, sizes: [] };
  for (const size of sizes) {
    if (span.bytes + size > LARGEST_BLOCK) {
      yield span;
      span = { start: span.start + span.bytes, bytes: 0, sizes: [] };
    }
    span.sizes.push(size);
    span.bytes += size;
  }
  yield span;
}

/** Each block of the span, as a part of `into`. */
export async function readBlocks(fd: number, { path }: Found, span: Span, into: Buffer): Promise<Buffer[]> {
  const read = await fill(fd, span.start, into.subarray(0, span.bytes));
  if (read.length < span.bytes) throw new OutputMoved(path);
  let end = 0;
  return span.sizes.map((size) => {
    end += size;
    return read.subarray(end - size, end);
  });
}
