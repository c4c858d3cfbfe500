import { MIB } from '../../../shared/runtime/units.js';
import { bytesOf } from './pack-plan.js';
import type { Capture, Persist } from './upload.js';
import { CAUTION, UploadMeter } from './upload-meter.js';

/** 100 Mbit/s, until there is a measurement. */
const ASSUMED_BYTES_PER_MS = 12_500;
/** A small upload is mostly round trips, so it says nothing of one that is more than this many times as large. */
const COMPARABLE_SIZES = 10;
const SAMPLES_KEPT = 4;
/** Before that, an unfinished upload has mostly opened connections and filled buffers. */
const TELLING_AFTER_MS = 5000;

interface Sample {
  bytes: number;
  /** Its share of the link's time. */
  ms: number;
}

interface Transfer extends Sample {
  meter: UploadMeter;
  /** Its time then includes an outage. */
  hasFailed: boolean;
}

export interface UploadEstimate {
  ms: number;
  /** False if it rests on an assumed speed, or on uploads that have not ended. */
  isMeasured: boolean;
}

function sum<T>(items: T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}

/** A worker's link to the store, which all its jobs share: how fast it has been, and what is on it now. */
export class Uplink {
  private readonly transfers = new Set<Transfer>();
  private samples: Sample[] = [];
  private sharedOutAt = 0;

  /** Runs `upload`, which must use the capture and the `persist` that it is given. */
  async measure<T>(
    capture: Capture,
    persist: Persist,
    upload: (capture: Capture, persist: Persist) => Promise<T>,
  ): Promise<T> {
    const meter = new UploadMeter();
    const transfer = { bytes: bytesOf(capture.sources), ms: 0, meter, hasFailed: false };
    const noteFailure = (error: unknown): never => {
      transfer.hasFailed = true;
      throw error;
    };
    this.shareTimeOut();
    this.transfers.add(transfer);
    try {
      return await upload(
        { ...capture, sources: capture.sources.map((source) => meter.counting(source)) },
        (write, signal) => persist(() => write().catch(noteFailure), signal),
      ).catch(noteFailure);
    } finally {
      this.shareTimeOut();
      this.transfers.delete(transfer);
      // The next save may have nothing in common with this one, so only what was sent shows the link's speed.
      if (!transfer.hasFailed) this.keep({ bytes: transfer.bytes - meter.skippedBytes, ms: transfer.ms });
    }
  }

  /** How long it may take to finish the uploads that are under way, and to send saves of these sizes too. */
  estimate(saves: number[]): UploadEstimate {
    const transfers = [...this.transfers];
    const bytes = sum(saves, Number) + sum(transfers, (each) => Math.max(0, each.bytes - each.meter.bytes));
    if (bytes === 0) return { ms: 0, isMeasured: true };
    const largest = Math.max(...saves, ...transfers.map((each) => each.bytes));
    const isMeasured = this.samples.some((sample) => sample.bytes * COMPARABLE_SIZES >= largest);
    const earlier = isMeasured
      ? sum(this.samples, (each) => each.bytes) / sum(this.samples, (each) => each.ms)
      : ASSUMED_BYTES_PER_MS;
    const speed = Math.min(earlier, this.speedNow(largest));
    return { ms: bytes / (speed * CAUTION), isMeasured };
  }

  /** Infinite if no upload under way can tell. */
  private speedNow(largest: number): number {
    const large = [...this.transfers].filter((each) => each.bytes * COMPARABLE_SIZES >= largest);
    if (large.some(({ hasFailed, meter }) => hasFailed || meter.movingMs < TELLING_AFTER_MS))
      return Number.POSITIVE_INFINITY;
    return sum(large, ({ meter }) => meter.bytes / meter.movingMs) || Number.POSITIVE_INFINITY;
  }

  /** Uploads that overlap get equal parts of the time, except that a tiny one hardly slows the others. */
  private shareTimeOut(): void {
    const now = performance.now();
    const weightOf = ({ bytes }: Transfer): number => Math.min(bytes + 1, MIB);
    const weights = sum([...this.transfers], weightOf);
    for (const each of this.transfers) each.ms += ((now - this.sharedOutAt) * weightOf(each)) / weights;
    this.sharedOutAt = now;
  }

  private keep(sample: Sample): void {
    const all = [...this.samples, sample];
    const largest = Math.max(...all.map(({ bytes }) => bytes));
    this.samples = all.filter(({ bytes }) => bytes * COMPARABLE_SIZES > largest).slice(-SAMPLES_KEPT);
  }
}
