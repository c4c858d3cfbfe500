import { type SavedSeries, SeriesCollector } from '../metrics/series.js';
import type { Progress } from '../state/job-metrics/read-progress.js';
import { saveProgress } from '../state/job-metrics/save-progress.js';
import type { Backends } from '../state/records/job-records.js';
import { readStoredSeries } from '../state/records/stored-series.js';

/**
 * The series of all lines that have been read. Undefined if its stored part is gone, and then the caller starts again:
 * either a later one has replaced it, or it is lost and the reading is put back to the log's start.
 */
export async function seriesSoFar(
  { redis, store }: Backends,
  jobId: string,
  { read, folded, recent }: Progress,
): Promise<SeriesCollector | undefined> {
  const stored = folded > 0 ? await readStoredSeries(store, jobId, folded) : { series: undefined };
  if (!stored) {
    const anew = { read: 0, folded: 0, is_behind: true, look_again: false };
    await saveProgress(redis, { job_id: jobId, from: { read, folded }, ...anew }, '');
    return undefined;
  }
  const series = new SeriesCollector(stored.series as SavedSeries | undefined);
  for (const line of recent.split('\n')) if (line) series.add(JSON.parse(line));
  return series;
}
