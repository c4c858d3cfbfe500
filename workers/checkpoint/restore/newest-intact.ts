import { CheckpointDamaged, type Manifest } from '../../../shared/checkpoint/manifest.js';
import { manifestFor } from '../../../shared/checkpoint/manifest-format.js';
import type { Outage } from '../../../shared/runtime/errors.js';
import { formatBytes } from '../../../shared/runtime/units.js';
import type { ObjectAccess } from '../../../shared/storage/store.js';
import type { OutputReuse } from '../../disk/reusable-outputs.js';
import { JobFailure } from '../../failures.js';
import { leftOutOf } from '../detect/auto-saves.js';
import { latestCheckpointFolder } from '../detect/latest-save.js';
import { type Found, listFolder } from '../files/listing.js';
import { type StoredFiles, storedFilesOf } from '../pack/stored-state.js';
import { restoreCheckpoint } from './restore-checkpoint.js';

export interface ResumeOptions {
  store: ObjectAccess;
  jobId: string;
  /** The ids of the job's resumable checkpoints, newest first. */
  candidates: string[];
  outputDir: string;
  /** The output folder as the script will see it, if a sandbox makes that differ. */
  visibleOutputDir?: string;
  exclude: string[];
  autoResume?: boolean;
  rank?: number;
  reuse?: OutputReuse | undefined;
  /** The SHA-256 of each file that the project has in the output folder. */
  projectFiles?: ReadonlyMap<string, string>;
  signal: AbortSignal;
  log: (line: string) => void;
}

export interface Restored {
  checkpointId: string;
  restoredAnything: boolean;
  /** The files that a script wrote, as opposed to those that came with the project. */
  written: Found[];
  /** For BATON_LATEST_CHECKPOINT, relative to the output folder. */
  latestCheckpointFolder: string | null;
  warnings: string[];
  stored: StoredFiles;
  /** With the versions of all ranks. */
  manifest: Manifest;
}

/** Restores the newest checkpoint that is not damaged, waiting for the store if it is away. */
export async function restoreNewestIntact(options: ResumeOptions): Promise<Restored | null> {
  const { store, jobId, candidates, outputDir, visibleOutputDir = outputDir, exclude, signal, log } = options;
  if (candidates.length === 0) return null;
  let waitedFor = '';
  const onOutage = ({ message }: Outage): void => {
    if (message !== waitedFor) log(`Waiting to restore the checkpoint: ${message}`);
    waitedFor = message;
  };
  const onReused = (reused: number, all: number): void =>
    log(
      `Reused ${formatBytes(reused)} of the checkpoint's ${formatBytes(all)} from an earlier attempt on this worker`,
    );
  const how = { rank: options.rank, reuse: options.reuse, signal, onOutage, onReused };
  const damage: string[] = [];
  for (const checkpointId of candidates) {
    let manifest: Manifest;
    try {
      const where = { into: outputDir, visibleAs: visibleOutputDir, exclude };
      manifest = await restoreCheckpoint({ store, jobId, checkpointId, ...where, ...how });
    } catch (error) {
      if (!(error instanceof CheckpointDamaged)) throw error;
      log(`Found damage: ${error.message}`);
      damage.push(error.message);
      continue;
    }
    const restoredAnything = manifest.entries.length > 0;
    const warnings: string[] = [];
    if (damage.length > 0) {
      const fallback = `Fell back to the older checkpoint ${checkpointId}, because the newest is damaged`;
      log(fallback);
      warnings.push(`${fallback}: ${damage[0]}`);
    }
    // The manifest names only rank 0's folder.
    if (restoredAnything && !options.rank && manifest.output_path !== visibleOutputDir) {
      warnings.push(
        `The output folder was ${manifest.output_path} and is now ${visibleOutputDir}, so absolute paths inside ` +
          'saved files no longer resolve. Workers with a sandbox (bubblewrap) give every attempt the same path.',
      );
    }
    const listing = await listFolder(outputDir, {
      excluded: leftOutOf({ checkpoint_exclude: exclude, auto_resume: options.autoResume }),
      signal,
    });
    const stored = await storedFilesOf(manifestFor(manifest, options.rank ?? 0), listing);
    const written = [...stored.values()]
      .filter(({ found, sha256 }) => options.projectFiles?.get(found.path) !== sha256)
      .map(({ found }) => found);
    const latest = await latestCheckpointFolder(listing, written);
    return {
      checkpointId,
      restoredAnything,
      written,
      latestCheckpointFolder: latest,
      warnings,
      stored,
      manifest,
    };
  }
  throw new JobFailure(
    'checkpoint_damaged',
    `No checkpoint of this job is intact, so it was not started over: ${damage.slice(0, 3).join('; ')}. ` +
      'Repair the store and retry, or submit the job again to start from nothing.',
  );
}
