import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import type { Archiver, ZipEntryData } from 'archiver';
import { indexKey, packKey } from '../../../shared/checkpoint/manifest.js';
import type { Pack } from '../../../shared/checkpoint/manifest-format.js';
import { FIXED_HEADER_BYTES, localHeaderBytes } from '../../../shared/checkpoint/pack-directory.js';
import { encodePackIndex } from '../../../shared/checkpoint/pack-index.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { nameToBytes } from '../../../shared/runtime/file-names.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import type { Found } from '../files/listing.js';
import type { PackSource } from './pack-sources.js';
import { factsOf, type StoredFile } from './stored-state.js';

/** Fewer files are cheaper to list in every manifest than in an object of their own. */
const INDEXED_FROM_FILES = 16;

export interface PackTarget {
  store: ObjectAccess;
  jobId: string;
  key: string;
  signal: AbortSignal;
}

/** The nearest name that archiver leaves alone. It serves people with `unzip`; Baton goes by the manifest. */
function memberOf({ path, mode, mtimeUs }: Found): ZipEntryData {
  const escaped = path.replace(
    /[\\\udc80-\udcff]/gu,
    (character) => `%${nameToBytes(character).toString('hex')}`,
  );
  return { name: /^\w+:/.test(escaped) ? `./${escaped}` : escaped, mode, date: new Date(mtimeUs / 1000) };
}

/** Loads archiver while a first save settles, so that an idle worker goes without it and a checkpoint need not wait. */
export function preloadZipWriter(): void {
  import('archiver').catch(() => {});
}

/** Stored, not deflated: weights barely shrink, and deflating them is thirty times slower. */
async function newZip(): Promise<Archiver> {
  const { ZipArchive } = await import('archiver');
  return new ZipArchive({ store: true });
}

async function writeShared(target: PackTarget, files: Found[], contents: Buffer[]): Promise<StoredFile[]> {
  const archive = await newZip();
  const hashes = files.map((file, member) => {
    const content = contents[member] as Buffer;
    archive.append(content, memberOf(file));
    return sha256Hex(content);
  });
  const chunks: Buffer[] = [];
  await new Promise((resolve, reject) => {
    archive
      .on('data', (chunk: Buffer) => chunks.push(chunk))
      .on('end', resolve)
      .on('error', reject);
    archive.finalize().catch(reject);
  });
  const zip = Buffer.concat(chunks);
  const pack: Pack = { kind: 'shared', key: target.key, bytes: zip.length, sha256: sha256Hex(zip) };
  const stored = files.map((found, member) => ({ found, sha256: hashes[member] as string, pack, member }));
  const { store, jobId, signal } = target;
  await store.put(packKey(jobId, pack), zip, { signal });
  if (files.length >= INDEXED_FROM_FILES) {
    const { body, index } = encodePackIndex(stored.map(factsOf));
    await store.put(indexKey(jobId, pack), body, { signal });
    pack.index = index;
  }
  return stored;
}

async function writeSingle(
  target: PackTarget,
  found: Found,
  content: AsyncIterable<Buffer>,
): Promise<StoredFile[]> {
  const archive = await newZip();
  const hash = createHash('sha256');
  let header = Buffer.alloc(0);
  let bytes = 0;
  async function* hashed(): AsyncGenerator<Buffer> {
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
  }
  async function* measured(): AsyncGenerator<Buffer> {
    for await (const chunk of archive) {
      if (bytes < FIXED_HEADER_BYTES) header = Buffer.concat([header, chunk.subarray(0, FIXED_HEADER_BYTES)]);
      bytes += chunk.length;
      yield chunk;
    }
  }
  const input = Readable.from(hashed(), { objectMode: false });
  // archiver does not pass on the failure of a source.
  input.on('error', (error) => archive.destroy(error));
  archive.on('error', () => {});
  archive.append(input, memberOf(found));
  archive.finalize().catch((error) => archive.destroy(error));
  try {
    const body = Readable.from(measured(), { objectMode: false });
    await target.store.put(packKey(target.jobId, target), body, {
      sizeHint: found.size,
      signal: target.signal,
    });
  } finally {
    input.destroy();
    archive.destroy();
  }
  const pack: Pack = { kind: 'single', key: target.key, bytes, offset: localHeaderBytes(header) };
  return [{ found, sha256: hash.digest('hex'), pack, member: 0 }];
}

/** Zips and stores one pack. The same source always gives the same bytes, so it may be written again. */
export async function writePack(target: PackTarget, source: PackSource): Promise<StoredFile[]> {
  return source.kind === 'shared'
    ? writeShared(target, source.files, await source.read())
    : writeSingle(target, source.files[0] as Found, source.read());
}
