import { mkdir, rename } from 'node:fs/promises';
import { readManifest } from '../../../shared/checkpoint/manifest.js';
import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import { checkpointIdOf } from '../../../shared/contracts/ids.js';
import type { StoredStrays } from '../../../shared/contracts/job-state.js';
import { parentOf, pathOnDisk } from '../../../shared/runtime/file-names.js';
import { outlastOutage } from '../../../shared/runtime/waiting.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import { type Found, listFolder } from '../../checkpoint/files/listing.js';
import { openListed } from '../../checkpoint/files/read-listed.js';
import { planPacks } from '../../checkpoint/pack/pack-plan.js';
import { sourcesInPlace } from '../../checkpoint/pack/pack-sources.js';
import { asFound, storedFilesOf } from '../../checkpoint/pack/stored-state.js';
import { type Persist, uploadCapture } from '../../checkpoint/pack/upload.js';
import type { Stray } from './find-strays.js';

/** Beyond the number of any checkpoint of the attempt. */
const STRAYS_NUMBER = 1_000_000_000;

export interface StoreStraysOptions {
  store: ObjectAccess;
  attempt: AttemptId;
  attemptDir: string;
  /** A new folder on the same disk. */
  stagingDir: string;
  /** The strays that earlier attempts stored. */
  earlier: StoredStrays | undefined;
  maxBytes: number;
  signal: AbortSignal;
  persist: Persist;
}

/** Stores as many of the strays as the limit allows, in their order, and then of the earlier ones. No script may be running. */
export async function storeStrays(
  strays: Stray[],
  { store, attempt, attemptDir, stagingDir, earlier, maxBytes, signal, persist }: StoreStraysOptions,
): Promise<{ stored: StoredStrays | undefined; leftOut: string[] }> {
  const leftOut: string[] = [];
  let room = maxBytes;
  const takeRoom = ({ size }: Found, shown: string): boolean => {
    const fits = size <= room;
    if (fits) room -= size;
    else leftOut.push(shown);
    return fits;
  };
  for (const stray of strays.filter((each) => takeRoom(each, each.shown))) {
    await mkdir(pathOnDisk(stagingDir, parentOf(stray.name)), { recursive: true });
    await rename(pathOnDisk(attemptDir, stray.path), pathOnDisk(stagingDir, stray.name));
  }
  const staged = await listFolder(stagingDir, { signal });
  if (staged.size === 0) return { stored: undefined, leftOut };

  const listing = new Map(staged);
  const manifest =
    earlier && (await outlastOutage(() => readManifest(store, attempt.job_id, earlier.id, signal), signal));
  const kept = new Map<string, Found>();
  for (const found of (manifest?.entries ?? []).map(asFound)) {
    const hasPlace = !parentOf(found.path) || listing.get(parentOf(found.path))?.type === 'folder';
    if (!hasPlace || listing.has(found.path) || !takeRoom(found, found.path)) continue;
    listing.set(found.path, found);
    kept.set(found.path, found);
  }
  const sources = sourcesInPlace(
    (found) => openListed(stagingDir, found),
    await planPacks(staged, new Map()),
  );
  const { checkpoint } = await uploadCapture(
    { listing, sources, resumable: false, newSave: false, warnings: [], spoolMs: 0 },
    {
      ...{
        store,
        jobId: attempt.job_id,
        id: checkpointIdOf(attempt.fence, STRAYS_NUMBER),
        outputPath: stagingDir,
      },
      ...{ parent: manifest ? await storedFilesOf(manifest, kept) : new Map(), signal, persist },
    },
  );
  return { stored: { id: checkpoint.id, files: checkpoint.files, bytes: checkpoint.bytes }, leftOut };
}
