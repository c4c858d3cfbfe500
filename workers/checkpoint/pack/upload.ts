import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { manifestKey, packKey } from '../../../shared/checkpoint/manifest.js';
import {
  type Entry,
  encodeManifest,
  type Manifest,
  type Pack,
} from '../../../shared/checkpoint/manifest-format.js';
import { indexOf, packKeeping } from '../../../shared/checkpoint/pack-index.js';
import type { UploadedCheckpoint } from '../../../shared/contracts/attempt-report.js';
import { quoted } from '../../../shared/runtime/file-names.js';
import { forEachSliced, inParallel } from '../../../shared/runtime/loops.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import type { DatedSave } from '../detect/save-dates.js';
import type { Found, Listing } from '../files/listing.js';
import { BlockWriter } from './block-writer.js';
import { knownBlocks } from './known-blocks.js';
import type { PackSource } from './pack-sources.js';
import { PlaceList } from './places.js';
import { writeSharedPack } from './shared-pack.js';
import { factsOf, type StoredFile, type StoredFiles, storedCopyOf } from './stored-state.js';

const PACKS_AT_ONCE = 3;
const ENTRIES_IN_ONE_BUFFER = 1000;

/** The output folder at one moment, with the content of the files that the store lacks. */
export interface Capture {
  listing: Listing;
  sources: PackSource[];
  resumable: boolean;
  newSave: boolean;
  save?: DatedSave | undefined;
  /** Set if the save may not be whole, to the epoch that made it. */
  doubt?: number | undefined;
  warnings: string[];
  /** How long it took to copy. */
  spoolMs: number;
}

/** Repeats one write to the store for as long as its failures are worth waiting out. */
export type Persist = <T>(write: () => Promise<T>, signal: AbortSignal) => Promise<T>;

export const tryOnce: Persist = (write) => write();

export interface UploadOptions {
  store: ObjectAccess;
  jobId: string;
  id: string;
  outputPath: string;
  /** Files of a checkpoint that is kept at least until this one is committed. Their blocks are not sent again. */
  parent: StoredFiles;
  /** If that checkpoint may lack some of these files, the keys of the packs that it has. */
  livePacks?: ReadonlySet<string>;
  signal: AbortSignal;
  persist: Persist;
}

export interface Upload {
  checkpoint: UploadedCheckpoint;
  stored: StoredFiles;
  manifestBytes: number;
}

/** Returns its size. */
export async function putManifest(
  store: ObjectAccess,
  manifest: Manifest,
  signal: AbortSignal,
): Promise<number> {
  const key = manifestKey(manifest.job_id, manifest.id);
  if (manifest.entries.length <= ENTRIES_IN_ONE_BUFFER) {
    const whole = Buffer.concat([...encodeManifest(manifest)]);
    await store.put(key, whole, { signal });
    return whole.length;
  }
  let bytes = 0;
  async function* chunks(): AsyncGenerator<Buffer> {
    for (const chunk of encodeManifest(manifest)) {
      bytes += chunk.length;
      yield chunk;
      await nextTurn();
    }
  }
  await store.put(key, Readable.from(chunks(), { objectMode: false }), { signal });
  return bytes;
}

/** Stores a capture's packs, numbered from `firstPack`. Returns the files in them, and the bytes that were sent. */
export async function uploadPacks(
  { sources }: Pick<Capture, 'sources'>,
  { store, jobId, id, parent, livePacks, signal, persist }: Omit<UploadOptions, 'outputPath'>,
  firstPack = 1,
): Promise<{ stored: Map<string, StoredFile>; bytes: number }> {
  const stored = new Map<string, StoredFile>();
  let bytes = 0;
  let packNumber = firstPack;
  const nextKey = (): string => `${id}/pack-${packNumber++}.zip`;
  const note = (written: { files: StoredFile[]; bytes: number }): void => {
    for (const file of written.files) stored.set(file.found.path, file);
    bytes += written.bytes;
  };
  const uploads = sources
    .filter((source) => source.kind === 'shared')
    .map(({ files, read }) => {
      const key = nextKey();
      return async (signal: AbortSignal) =>
        note(
          await persist(
            async () => writeSharedPack({ store, jobId, key, signal }, files, await read()),
            signal,
          ),
        );
    });
  const large = sources.filter((source) => source.kind === 'blocks');
  if (large.length > 0) {
    const known = await knownBlocks(parent, livePacks);
    const put = (pack: Pack, zip: Buffer[], signal: AbortSignal): Promise<void> =>
      persist(() => store.put(packKey(jobId, pack), zip, { signal, readerVerifies: true }), signal);
    uploads.unshift(async (signal) =>
      note(await new BlockWriter({ known, nextKey, put, signal }).write(large)),
    );
  }
  await inParallel(uploads, PACKS_AT_ONCE, signal, (upload, signal) => upload(signal));
  return { stored, bytes };
}

export function storedFileOf(found: Found, added: StoredFiles, parent: StoredFiles): StoredFile {
  const file = added.get(found.path) ?? storedCopyOf(parent, found);
  if (!file) throw new Error(`the checkpoint that held ${quoted(found.path)} was not stored`);
  return file;
}

export function warningsAbout(special: Found[]): string[] {
  return special
    .slice(0, 3)
    .map(({ path }) => `${quoted(path)} is a socket, pipe or device, and was left out.`);
}

/** Stores a capture's packs and then its manifest. */
export async function uploadCapture(capture: Capture, options: UploadOptions): Promise<Upload> {
  const { store, jobId, id, outputPath, parent, signal, persist } = options;
  const startedAt = performance.now();
  const { stored, bytes: packBytes } = await uploadPacks(capture, options);

  const places = new PlaceList();
  const indexedMembers = new Map<Pack, number[]>();
  const entries: Entry[] = [];
  const special: Found[] = [];
  let files = 0;
  let bytes = 0;
  await forEachSliced(capture.listing.values(), (found) => {
    const { path, type, mode, size, mtimeUs: mtime_us } = found;
    if (type === 'other') special.push(found);
    if (type === 'folder') entries.push({ path, type, mode, mtime_us });
    if (type === 'symlink') entries.push({ path, type, mode, mtime_us, target: found.target as string });
    if (type !== 'file') return;
    const file = storedFileOf(found, stored, parent);
    stored.set(path, file);
    const { place } = file;
    const listed = places.add(place);
    if ('pack' in place && indexOf(place.pack)) {
      const members = indexedMembers.get(place.pack) ?? [];
      members.push(place.member);
      indexedMembers.set(place.pack, members);
    } else entries.push({ ...factsOf(file), type, ...listed });
    files += 1;
    bytes += size;
  });
  const lists = places.lists((pack) => packKeeping(pack, indexedMembers.get(pack) ?? []));
  const manifest: Manifest = { ...lists, job_id: jobId, id, output_path: outputPath, entries };
  const manifestBytes = await persist(() => putManifest(store, manifest, signal), signal);
  const checkpoint: UploadedCheckpoint = {
    id,
    format: manifest.format,
    files,
    bytes,
    uploaded_bytes: packBytes + manifestBytes,
    resumable: capture.resumable,
    doubt: capture.doubt,
    warnings: [...capture.warnings, ...warningsAbout(special)],
    new_save: capture.newSave,
    saved_at: capture.save?.at,
    duration_ms: Math.round(capture.spoolMs + performance.now() - startedAt),
  };
  return { checkpoint, stored, manifestBytes };
}
