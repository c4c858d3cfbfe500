import { excludedBy } from '../../shared/checkpoint/exclude.js';
import { listFolder } from '../../shared/checkpoint/listing.js';
import { CheckpointDamaged, type Manifest } from '../../shared/checkpoint/manifest.js';
import { restoreCheckpoint } from '../../shared/checkpoint/restore.js';
import type { Outage } from '../../shared/runtime/errors.js';
import { forEachSliced } from '../../shared/runtime/loops.js';
import type { Store } from '../../shared/storage/store.js';
import { JobFailure } from '../attempt/failures.js';
import { type StoredFiles, storedFilesOf } from './stored-state.js';

export interface ResumeOptions {
  store: Store;
  jobId: string;
  /** The ids of the job's resumable checkpoints, newest first. */
  candidates: string[];
  outputDir: string;
  /** The output folder as the script will see it, if a sandbox makes that differ. */
  visibleOutputDir?: string;
  exclude: string[];
  signal: AbortSignal;
  log: (line: string) => void;
}

export interface Restored {
  checkpointId: string;
  restoredAnything: boolean;
  /** The highest `checkpoint-N`, relative to the output folder. */
  latestCheckpointFolder: string | null;
  warnings: string[];
  stored: StoredFiles;
}

async function latestCheckpointFolder({ entries }: Manifest): Promise<string | null> {
  let latest: string | null = null;
  let highest = -1;
  await forEachSliced(entries, ({ type, path }) => {
    const number = type === 'folder' ? Number(/(?:^|\/)checkpoint-(\d+)$/.exec(path)?.[1]) : Number.NaN;
    if (number > highest) [latest, highest] = [path, number];
  });
  return latest;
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
  const damage: string[] = [];
  for (const checkpointId of candidates) {
    let manifest: Manifest;
    try {
      const where = { into: outputDir, visibleAs: visibleOutputDir, exclude };
      manifest = await restoreCheckpoint({ store, jobId, checkpointId, ...where, signal, onOutage });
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
    if (restoredAnything && manifest.output_path !== visibleOutputDir) {
      warnings.push(
        `The output folder was ${manifest.output_path} and is now ${visibleOutputDir}, so absolute paths inside ` +
          'saved files no longer resolve. Workers with a sandbox (bubblewrap) give every attempt the same path.',
      );
    }
    return {
      checkpointId,
      restoredAnything,
      latestCheckpointFolder: await latestCheckpointFolder(manifest),
      warnings,
      stored: await storedFilesOf(
        manifest,
        await listFolder(outputDir, { excluded: excludedBy(exclude), signal }),
      ),
    };
  }
  throw new JobFailure(
    'checkpoint_damaged',
    `No checkpoint of this job is intact, so it was not started over: ${damage.slice(0, 3).join('; ')}. ` +
      'Repair the store and retry, or submit the job again to start from nothing.',
  );
}
