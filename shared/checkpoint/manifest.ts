import { BadFormat } from '../contracts/stored-format.js';
import { layout } from '../storage/layout.js';
import { ObjectMissing, type Store } from '../storage/store.js';
import { decodeManifest, type Manifest, type Pack } from './manifest-format.js';

export type { Manifest };

/** An object of the checkpoint is missing or has the wrong content. An outage is never reported as this. */
export class CheckpointDamaged extends Error {
  override name = 'CheckpointDamaged';

  constructor(checkpointId: string, why: string) {
    super(`checkpoint ${checkpointId} cannot be read: ${why}`);
  }
}

export function manifestKey(jobId: string, checkpointId: string): string {
  return `${layout.checkpoint(jobId, checkpointId)}manifest.json`;
}

export function packKey(jobId: string, pack: Pick<Pack, 'key'>): string {
  return layout.checkpointsOf(jobId) + pack.key;
}

/** Throws CheckpointDamaged, NewerFormat, or an error of the store. */
export async function readManifest(
  store: Store,
  jobId: string,
  checkpointId: string,
  signal?: AbortSignal,
): Promise<Manifest> {
  try {
    const manifest = await decodeManifest(await store.get(manifestKey(jobId, checkpointId), { signal }));
    if (manifest.job_id === jobId && manifest.id === checkpointId) return manifest;
    throw new BadFormat('the manifest is that of another checkpoint');
  } catch (error) {
    if (error instanceof BadFormat || error instanceof ObjectMissing) {
      throw new CheckpointDamaged(checkpointId, error.message);
    }
    throw error;
  }
}

/** The keys of the manifest and of every pack it needs. */
export function objectsOf({ job_id, id, packs }: Manifest): Set<string> {
  return new Set([manifestKey(job_id, id), ...packs.map((pack) => packKey(job_id, pack))]);
}
