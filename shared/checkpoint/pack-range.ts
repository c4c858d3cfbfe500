import type { Outage } from '../runtime/errors.js';
import { MIB } from '../runtime/units.js';
import { outlastOutage } from '../runtime/waiting.js';
import { readInto } from '../storage/objects.js';
import { type ObjectAccess, ObjectMissing } from '../storage/store.js';
import { CheckpointDamaged, packKey } from './manifest.js';
import type { Manifest, Pack } from './manifest-format.js';

/** The most that one request asks for of a large file. */
export const RANGE_BYTES = 8 * MIB;

/** A stored checkpoint, and how to read it. */
export interface CheckpointSource {
  store: ObjectAccess;
  manifest: Manifest;
  signal: AbortSignal;
  /** If given, an outage is reported here and waited out, and reading goes on where it stopped. */
  onOutage?: (outage: Outage) => void;
  /** The reader is done with each chunk of a large file before it asks for the second after it. */
  mayReuseChunks?: boolean;
  /** Of a shared pack that is mostly not wanted, only the wanted members are fetched. */
  picksMembers?: boolean;
}

/** Fills `into` from `start` on, and gives the part that was filled. */
export async function readRange(
  source: CheckpointSource,
  pack: Pack,
  start: number,
  into: Buffer,
): Promise<Buffer> {
  const { store, manifest, signal, onOutage } = source;
  const read = (): Promise<number> => readInto(store, packKey(manifest.job_id, pack), start, into, signal);
  try {
    return into.subarray(0, await (onOutage ? outlastOutage(read, signal, onOutage) : read()));
  } catch (error) {
    throw error instanceof ObjectMissing ? new CheckpointDamaged(manifest.id, error.message) : error;
  }
}
