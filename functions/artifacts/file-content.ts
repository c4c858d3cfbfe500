import { blockContent, partOfBlocks } from '../../shared/checkpoint/block-reader.js';
import { CheckpointDamaged } from '../../shared/checkpoint/manifest.js';
import { blocksOf, type FileEntry, type Pack } from '../../shared/checkpoint/manifest-format.js';
import type { Extent } from '../../shared/checkpoint/pack-directory.js';
import { type CheckpointSource, RANGE_BYTES } from '../../shared/checkpoint/pack-range.js';
import { openPack, unverifiedPart } from '../../shared/checkpoint/pack-reader.js';
import { quoted } from '../../shared/runtime/file-names.js';

/** A file that takes one read is always read whole. Of a larger one, a part costs only its own bytes. */
export function isVerified({ size }: FileEntry, { start, end }: Extent): boolean {
  return size <= RANGE_BYTES || end - start === size;
}

async function* partOf(content: AsyncIterable<Buffer>, { start, end }: Extent): AsyncGenerator<Buffer> {
  let at = 0;
  for await (const chunk of content) {
    yield chunk.subarray(Math.max(0, start - at), Math.max(0, end - at));
    at += chunk.length;
  }
}

async function chunksOf(
  source: CheckpointSource,
  entry: FileEntry,
  part: Extent,
): Promise<AsyncIterable<Buffer>> {
  const readsAll = isVerified(entry, part);
  if ('blocks' in entry) {
    const blocks = blocksOf(source.manifest, entry);
    return readsAll ? partOf(blockContent(source, blocks), part) : partOfBlocks(source, blocks, part);
  }
  const pack = source.manifest.packs[entry.pack] as Pack;
  if (pack.kind === 'single' && !readsAll) return unverifiedPart(source, pack, part);
  const [file] = await openPack({ ...source, picksMembers: true }, { pack, files: [entry] });
  return partOf(file?.content as AsyncIterable<Buffer>, part);
}

/** A part of a file. Its last chunk comes only once all checks have passed, so damage never looks like a whole answer. */
export async function* fileContent(
  source: CheckpointSource,
  entry: FileEntry,
  part: Extent,
): AsyncGenerator<Buffer> {
  let missing = part.end - part.start;
  let last: Buffer = Buffer.alloc(0);
  for await (const chunk of await chunksOf(source, entry, part)) {
    if (last.length > 0) yield last;
    last = chunk;
    missing -= chunk.length;
  }
  if (missing !== 0) throw new CheckpointDamaged(source.manifest.id, `${quoted(entry.path)} is cut short`);
  yield last;
}
