import type { ZipEntryData } from 'archiver';
import { KIB } from '../../../shared/runtime/units.js';

/** archiver gives each field of a header as a chunk of its own. */
const JOINED_BELOW_BYTES = 4 * KIB;

export interface ZipMember extends ZipEntryData {
  content: Buffer;
}

/** Loads archiver while a first save settles, so that an idle worker goes without it and a checkpoint need not wait. */
export function preloadZipWriter(): void {
  import('archiver').catch(() => {});
}

/**
 * A zip in pieces, of which the large ones are the members' own buffers. It is stored, not deflated: weights barely
 * shrink, and deflating them is thirty times slower.
 */
export async function zipOf(members: ZipMember[]): Promise<Buffer[]> {
  const { ZipArchive } = await import('archiver');
  const archive = new ZipArchive({ store: true });
  const pieces: Buffer[] = [];
  const small: Buffer[] = [];
  archive.on('data', (chunk: Buffer) => {
    if (chunk.length < JOINED_BELOW_BYTES) small.push(chunk);
    else pieces.push(Buffer.concat(small.splice(0)), chunk);
  });
  for (const { content, ...member } of members) archive.append(content, member);
  await new Promise((resolve, reject) => {
    archive.on('end', resolve).on('error', reject).finalize().catch(reject);
  });
  return [...pieces, Buffer.concat(small)];
}
