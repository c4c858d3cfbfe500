import { BadFormat } from '../contracts/stored-format.js';
import { forEachSliced, readingAhead } from '../runtime/loops.js';
import { layout } from '../storage/layout.js';
import { readObject } from '../storage/objects.js';
import { type ObjectAccess, ObjectMissing } from '../storage/store.js';
import { decodeManifest, TreeCheck } from './decode-manifest.js';
import type { Manifest, Pack, WholeEntry } from './manifest-format.js';
import { decodePackIndex, indexOf } from './pack-index.js';

export type { Manifest };

const INDEXES_AHEAD = 8;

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

export function indexKey(jobId: string, pack: Pick<Pack, 'key'>): string {
  return packKey(jobId, pack).replace(/zip$/, 'json');
}

function asDamage(checkpointId: string, error: unknown): unknown {
  const isDamage = error instanceof BadFormat || error instanceof ObjectMissing;
  return isDamage ? new CheckpointDamaged(checkpointId, error.message) : error;
}

/** A manifest without the files that its packs' indexes list. It throws as `readManifest` does. */
export async function readBareManifest(
  store: ObjectAccess,
  jobId: string,
  checkpointId: string,
  signal?: AbortSignal,
): Promise<Manifest> {
  try {
    const manifest = await decodeManifest(await store.get(manifestKey(jobId, checkpointId), { signal }));
    if (manifest.job_id === jobId && manifest.id === checkpointId) return manifest;
    throw new BadFormat('the manifest is that of another checkpoint');
  } catch (error) {
    throw asDamage(checkpointId, error);
  }
}

async function addIndexedFiles(store: ObjectAccess, manifest: Manifest, signal?: AbortSignal): Promise<void> {
  const indexed = [...manifest.packs.entries()].filter(([, pack]) => indexOf(pack));
  if (indexed.length === 0) return;
  const tree = new TreeCheck();
  await forEachSliced(manifest.entries, (entry) => tree.add(entry));
  const filesOf = async ([position, pack]: [number, Pack]): Promise<WholeEntry[]> => {
    const dropped = new Set(indexOf(pack)?.dropped);
    return decodePackIndex(pack, await readObject(store, indexKey(manifest.job_id, pack), signal))
      .map((file, member): WholeEntry => ({ type: 'file', pack: position, member, ...file }))
      .filter(({ member }) => !dropped.has(member));
  };
  for await (const files of readingAhead(indexed, INDEXES_AHEAD, filesOf)) {
    for (const file of files) tree.add(file);
    manifest.entries.push(...files);
  }
}

/** With an entry for all that the checkpoint holds. Throws CheckpointDamaged, NewerFormat, or an error of the store. */
export async function readManifest(
  store: ObjectAccess,
  jobId: string,
  checkpointId: string,
  signal?: AbortSignal,
): Promise<Manifest> {
  const manifest = await readBareManifest(store, jobId, checkpointId, signal);
  await addIndexedFiles(store, manifest, signal).catch((error) => {
    throw asDamage(checkpointId, error);
  });
  return manifest;
}

/** The keys of the manifest, and of every pack and index that it needs. */
export function objectsOf({ job_id, id, packs }: Manifest): Set<string> {
  return new Set([
    manifestKey(job_id, id),
    ...packs.map((pack) => packKey(job_id, pack)),
    ...packs.filter(indexOf).map((pack) => indexKey(job_id, pack)),
  ]);
}
