import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { blockContent } from '../../shared/checkpoint/block-reader.js';
import { blocksOf, type Entry, type Manifest } from '../../shared/checkpoint/manifest-format.js';
import type { CheckpointSource } from '../../shared/checkpoint/pack-range.js';
import { filesByPack, openPack } from '../../shared/checkpoint/pack-reader.js';
import { movableTarget } from '../../shared/runtime/file-names.js';
import { forEachSliced, readingAhead } from '../../shared/runtime/loops.js';
import { MIB } from '../../shared/runtime/units.js';
import type { Store } from '../../shared/storage/store.js';
import { gzipOf } from './formats/gzip.js';
import type { Member } from './formats/member.js';
import { tarOf } from './formats/tar.js';
import { zipOf } from './formats/zip.js';

const PIECES_PER_CHUNK = 500;

export interface ArtifactOptions {
  store: Store;
  jobId: string;
  manifest: Manifest;
  format: 'tar.gz' | 'zip';
  signal: AbortSignal;
  /** The manifest lists only some of what its packs hold. */
  picksMembers?: boolean;
}

/** Small files come in the order of their packs, and then the large ones. Folders come last, so that unpacking leaves their times and modes right. */
async function* membersOf(source: CheckpointSource): AsyncGenerator<Member> {
  const { manifest } = source;
  for await (const files of readingAhead(await filesByPack(manifest), 2, (pack) => openPack(source, pack))) {
    yield* files;
  }
  const large: Member[] = [];
  const rest: Entry[] = [];
  await forEachSliced(manifest.entries, (entry) => {
    if ('blocks' in entry) large.push({ entry, content: blockContent(source, blocksOf(manifest, entry)) });
    if (entry.type === 'folder') rest.push(entry);
    if (entry.type === 'symlink') {
      rest.push({ ...entry, target: movableTarget(entry.path, entry.target, manifest.output_path) });
    }
  });
  yield* large;
  for (const entry of rest.reverse()) yield { entry, content: [] };
}

/** Joins headers and small files into larger chunks, and lets other work run between those. */
async function* inChunks(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let pending: Buffer[] = [];
  let bytes = 0;
  for await (const piece of pieces) {
    if (pending.length > 0 && (bytes + piece.length > MIB || pending.length >= PIECES_PER_CHUNK)) {
      yield Buffer.concat(pending);
      [pending, bytes] = [[], 0];
      await nextTurn();
    }
    if (piece.length >= MIB) yield piece;
    else if (piece.length > 0) {
      pending.push(piece);
      bytes += piece.length;
    }
  }
  if (pending.length > 0) yield Buffer.concat(pending);
}

/** A checkpoint as one archive. On damage or an outage the stream fails, and the archive never gets its end. */
export function streamArtifact({ jobId, manifest, format, ...reading }: ArtifactOptions): Readable {
  const members = membersOf({ ...reading, manifest: { ...manifest, job_id: jobId } });
  const chunks = format === 'zip' ? inChunks(zipOf(members)) : gzipOf(inChunks(tarOf(members)));
  return Readable.from(chunks, { objectMode: false });
}
