import { CheckpointDamaged } from '../../shared/checkpoint/manifest.js';
import type { FileEntry, Pack } from '../../shared/checkpoint/manifest-format.js';
import type { Extent } from '../../shared/checkpoint/pack-directory.js';
import {
  openPack,
  type PackSource,
  RANGE_BYTES,
  unverifiedPart,
} from '../../shared/checkpoint/pack-reader.js';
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

/** A part of a file. Its last chunk comes only once all checks have passed, so damage never looks like a whole answer. */
export async function* fileContent(
  source: PackSource,
  entry: FileEntry,
  part: Extent,
): AsyncGenerator<Buffer> {
  const pack = source.manifest.packs[entry.pack] as Pack;
  const [file] = await openPack({ ...source, picksMembers: true }, { pack, files: [entry] });
  const chunks =
    pack.kind === 'single' && !isVerified(entry, part)
      ? unverifiedPart(source, pack, part)
      : partOf(file?.content as AsyncIterable<Buffer>, part);
  let missing = part.end - part.start;
  let last: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    if (last.length > 0) yield last;
    last = chunk;
    missing -= chunk.length;
  }
  if (missing !== 0) throw new CheckpointDamaged(source.manifest.id, `${quoted(entry.path)} is cut short`);
  yield last;
}
