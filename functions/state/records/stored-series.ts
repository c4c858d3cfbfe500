// A job's series in the store. They are made from its log, so one that is lost or damaged is made again.
import { z } from 'zod';
import { BadFormat, decodeStoredJson } from '../../../shared/contracts/stored-format.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, putJson, readObject } from '../../../shared/storage/objects.js';
import { ObjectMissing, type Store } from '../../../shared/storage/store.js';

const SERIES_FORMAT = 1;

const StoredSeries = z.object({ format: z.literal(SERIES_FORMAT), reader: z.unknown(), series: z.unknown() });
type StoredSeries = z.infer<typeof StoredSeries>;

export function storeSeries(
  store: Store,
  jobId: string,
  lines: number,
  state: Omit<StoredSeries, 'format'>,
): Promise<void> {
  return putJson(store, layout.metrics(jobId, lines), { format: SERIES_FORMAT, ...state });
}

/** Undefined if it is missing or damaged. */
export async function readStoredSeries(
  store: Store,
  jobId: string,
  lines: number,
): Promise<StoredSeries | undefined> {
  const key = layout.metrics(jobId, lines);
  try {
    return decodeStoredJson(StoredSeries, SERIES_FORMAT, key, await readObject(store, key));
  } catch (error) {
    if (error instanceof ObjectMissing || error instanceof BadFormat) return undefined;
    throw error;
  }
}

/** For each that is stored, how many lines it was made from, in rising order. */
export async function listStoredSeries(store: Store, jobId: string): Promise<number[]> {
  const objects = await listSorted(store, layout.metricsOf(jobId));
  return objects.flatMap(({ key }) => /\/(\d+)\.json$/.exec(key)?.[1] ?? []).map(Number);
}

export async function deleteSeriesBefore(store: Store, jobId: string, lines: number): Promise<void> {
  const earlier = (await listStoredSeries(store, jobId)).filter((stored) => stored < lines);
  await store.delete(earlier.map((stored) => layout.metrics(jobId, stored)));
}
