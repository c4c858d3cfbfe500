import { KIB } from '../../shared/runtime/units.js';
import { NumberReader, type SavedReader } from '../metrics/number-reader.js';
import type { Readings } from '../metrics/readings.js';
import { type Progress, readProgress } from '../state/job-metrics/read-progress.js';
import { saveProgress } from '../state/job-metrics/save-progress.js';
import type { Tail } from '../state/logs/read-log-tail.js';
import type { Backends } from '../state/records/job-records.js';
import { storeLogTail } from '../state/records/log-segments.js';
import {
  deleteSeriesBefore,
  listStoredSeries,
  readStoredSeries,
  storeSeries,
} from '../state/records/stored-series.js';
import { batchIn, logBatches } from './log-batches.js';
import type { Pace } from './pace.js';
import { seriesSoFar } from './series-so-far.js';

/** What the caller has just read, and the step need not read again. */
export interface InHand {
  progress?: Progress | undefined;
  tail?: Tail | undefined;
}

/** Readings stay in Redis up to this size, and are then folded into the series in the store. */
const RECENT_BYTES = { whileWritten: 32 * KIB, afterwards: KIB };
// Up to 4 MiB of log.
const BATCHES_PER_STEP = 32;
// A shorter log is read again sooner than its series is looked for.
const SHORT_LOG_LINES = 200;

/** Where Redis knows nothing, as after it has lost its data, reading goes on from the stored series. */
async function startingPoint({ store }: Backends, jobId: string, progress: Progress): Promise<Progress> {
  if (progress.read > 0 || progress.lines <= SHORT_LOG_LINES) return progress;
  const lines = (await listStoredSeries(store, jobId)).findLast((stored) => stored <= progress.lines);
  const stored = lines && (await readStoredSeries(store, jobId, lines));
  return stored
    ? { ...progress, read: lines, folded: lines, reader: JSON.stringify(stored.reader) }
    : progress;
}

/** As lines of JSON. Undefined if they take more than `room`. */
function encodeWithin(batches: Readings[][], room: number): string | undefined {
  let text = '';
  for (const readings of batches.flat()) {
    if (text.length > room) break;
    text += `${JSON.stringify(readings)}\n`;
  }
  return text.length > room ? undefined : text;
}

/** Reads a bounded stretch of a job's log into its metrics. Any number of readers may try at once, and one's work counts. */
export async function readStep(
  backends: Backends,
  jobId: string,
  pace: Pace,
  signal: AbortSignal,
  inHand: InHand = {},
): Promise<void> {
  const { redis, store } = backends;
  const progress = inHand.progress ?? (await readProgress(redis, jobId));
  if (!progress) return;
  const start = await startingPoint(backends, jobId, progress);
  const reader = new NumberReader(start.reader ? (JSON.parse(start.reader) as SavedReader) : undefined);
  const batches: Readings[][] = [];
  let { read, folded } = start;
  if (read < start.lines) {
    const range = { after: read, lastLine: start.lines };
    for await (const lines of batchIn(inHand.tail, range) ?? logBatches(backends, jobId, range, signal)) {
      batches.push(
        await pace(() => lines.map((line) => reader.read(line)).filter((found) => found !== undefined)),
      );
      read = lines.at(-1)?.line ?? read;
      if (batches.length >= BATCHES_PER_STEP && read > start.read) break;
    }
  }

  const limit = start.is_written ? RECENT_BYTES.whileWritten : RECENT_BYTES.afterwards;
  const recent = encodeWithin(batches, limit - start.recent.length);
  if (recent === undefined) {
    const series = await seriesSoFar(backends, jobId, start);
    if (!series) return;
    for (const batch of batches)
      await pace(() => {
        for (const readings of batch) series.add(readings);
      });
    // A series must not outlast its lines: if Redis lost them, others would get their numbers.
    await storeLogTail(backends, jobId);
    await storeSeries(store, jobId, read, await pace(() => ({ reader, series: series.toJSON() })));
    folded = read;
  }

  const { status } = await saveProgress(
    redis,
    {
      ...{ job_id: jobId, from: { read: progress.read, folded: progress.folded }, read, folded },
      ...{ reader: JSON.stringify(reader), latest: JSON.stringify(reader.latest()) },
      is_behind: read < start.lines,
      look_again: recent !== undefined && start.recent.length + recent.length > RECENT_BYTES.afterwards,
    },
    recent ?? '',
  );
  if (status === 'done' && folded > start.folded) await deleteSeriesBefore(store, jobId, folded);
}
