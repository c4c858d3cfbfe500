import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Entry, Manifest } from '../../shared/checkpoint/manifest-format.js';
import { filesByPack, openPack, type PackSource } from '../../shared/checkpoint/pack-reader.js';
import { movableTarget } from '../../shared/runtime/file-names.js';
import { forEachSliced, readingAhead } from '../../shared/runtime/loops.js';
import { MIB } from '../../shared/runtime/units.js';
import type { Store } from '../../shared/storage/store.js';
import { gzipOf } from './formats/gzip.js';
import type { Member } from './formats/member.js';
import { tarOf } from './formats/tar.js';
import { zipOf } from './formats/zip.js';

const PIECES_PER_BLOCK = 500;

export interface ArtifactOptions {
  store: Store;
  jobId: string;
  manifest: Manifest;
  format: 'tar.gz' | 'zip';
  signal: AbortSignal;
  /** The manifest lists only some of what its packs hold. */
  picksMembers?: boolean;
}

/** Files in the order of their packs. Folders come last, so that unpacking leaves their times and modes right. */
async function* membersOf(source: PackSource): AsyncGenerator<Member> {
  const { manifest } = source;
  for await (const files of readingAhead(await filesByPack(manifest), 2, (pack) => openPack(source, pack))) {
    yield* files;
  }
  const rest: Entry[] = [];
  await forEachSliced(manifest.entries, (entry) => {
    if (entry.type === 'folder') rest.push(entry);
    if (entry.type === 'symlink') {
      rest.push({ ...entry, target: movableTarget(entry.path, entry.target, manifest.output_path) });
    }
  });
  for (const entry of rest.reverse()) yield { entry, content: [] };
}

/** Joins headers and small files into blocks, and lets other work run between blocks. */
async function* inBlocks(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let pending: Buffer[] = [];
  let bytes = 0;
  for await (const piece of pieces) {
    if (pending.length > 0 && (bytes + piece.length > MIB || pending.length >= PIECES_PER_BLOCK)) {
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
  const chunks = format === 'zip' ? inBlocks(zipOf(members)) : gzipOf(inBlocks(tarOf(members)));
  return Readable.from(chunks, { objectMode: false });
}
