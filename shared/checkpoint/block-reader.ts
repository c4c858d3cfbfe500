import { readingAhead } from '../runtime/loops.js';
import { KIB } from '../runtime/units.js';
import { blockHash } from './block-hash.js';
import { CheckpointDamaged } from './manifest.js';
import { type Block, LARGEST_BLOCK, type Pack } from './manifest-format.js';
import type { Extent } from './pack-directory.js';
import { type CheckpointSource, RANGE_BYTES, readRange } from './pack-range.js';

/** Reading this much between two blocks costs less than another request. */
const BRIDGED_BYTES = 128 * KIB;
/** A whole pack fits, since one request costs the server less than two for its halves. */
export const LONGEST_RUN = 4 * LARGEST_BLOCK + BRIDGED_BYTES;
const WINDOWS_AHEAD = 3;
const RUNS_AHEAD = 4;

/** Blocks that lie close together in one pack, and take one request. */
export interface Run extends Extent {
  pack: number;
  blocks: Block[];
}

/** Pack by pack, in the order in which the packs are first needed. */
export function runsOf(blocks: Iterable<Block>): Run[] {
  const byPack = new Map<number, Block[]>();
  for (const block of blocks) {
    if (!byPack.get(block.pack)?.push(block)) byPack.set(block.pack, [block]);
  }
  const runs: Run[] = [];
  for (const block of [...byPack.values()].flatMap((ofPack) => ofPack.sort((a, b) => a.offset - b.offset))) {
    const { pack, offset: start, size } = block;
    const last = runs.at(-1);
    if (
      last?.pack === pack &&
      start <= last.end + BRIDGED_BYTES &&
      start + size - last.start <= LONGEST_RUN
    ) {
      last.end = Math.max(last.end, start + size);
      last.blocks.push(block);
    } else runs.push({ pack, start, end: start + size, blocks: [block] });
  }
  return runs;
}

/** Reads a run into `into`, and verifies its blocks. Gives their contents as views of `into`, keyed by SHA-256. */
export async function fetchRun(
  source: CheckpointSource,
  run: Run,
  into: Buffer,
): Promise<Map<string, Buffer>> {
  const pack = source.manifest.packs[run.pack] as Pack;
  const fetched = await readRange(source, pack, run.start, into.subarray(0, run.end - run.start));
  const verified = async ({ sha256, size, offset }: Block): Promise<[string, Buffer]> => {
    const content = fetched.subarray(offset - run.start, offset - run.start + size);
    if (content.length === size && (await blockHash(content)) === sha256) return [sha256, content];
    throw new CheckpointDamaged(source.manifest.id, `a block in ${pack.key} has the wrong SHA-256`);
  };
  return new Map(await Promise.all(run.blocks.map(verified)));
}

function* windowsOf(blocks: Block[]): Generator<Block[]> {
  let [window, bytes]: [Block[], number] = [[], 0];
  for (const block of blocks) {
    if (bytes + block.size > RANGE_BYTES) {
      yield window;
      [window, bytes] = [[], 0];
    }
    window.push(block);
    bytes += block.size;
  }
  yield window;
}

async function fetchWindow(source: CheckpointSource, window: Block[]): Promise<Buffer[]> {
  const contents = new Map<string, Buffer>();
  const fetch = (run: Run) => fetchRun(source, run, Buffer.allocUnsafe(run.end - run.start));
  for await (const fetched of readingAhead(runsOf(window), RUNS_AHEAD, fetch))
    for (const [sha256, content] of fetched) contents.set(sha256, content);
  return window.map(({ sha256 }) => contents.get(sha256) as Buffer);
}

/** The content of these blocks, in order. No byte comes before its block has been verified. */
export async function* blockContent(source: CheckpointSource, blocks: Block[]): AsyncGenerator<Buffer> {
  const fetch = (window: Block[]) => fetchWindow(source, window);
  for await (const chunks of readingAhead(windowsOf(blocks), WINDOWS_AHEAD, fetch)) yield* chunks;
}

/** A byte range of a file. Nothing outside it is fetched, so a block that it covers only in part cannot be verified. */
export async function* partOfBlocks(
  source: CheckpointSource,
  blocks: Block[],
  part: Extent,
): AsyncGenerator<Buffer> {
  const whole: Block[] = [];
  let at = 0;
  for (const block of blocks) {
    const [start, end] = [Math.max(0, part.start - at), Math.min(block.size, part.end - at)];
    at += block.size;
    if (end - start === block.size) whole.push(block);
    else if (start < end) {
      yield* blockContent(source, whole.splice(0));
      const pack = source.manifest.packs[block.pack] as Pack;
      yield await readRange(source, pack, block.offset + start, Buffer.allocUnsafe(end - start));
    }
  }
  yield* blockContent(source, whole);
}
