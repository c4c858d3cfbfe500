import { bytesOf } from './pack-plan.js';
import type { PackSource } from './pack-sources.js';

/** Some of the bytes that have been counted are still in a buffer. */
export const CAUTION = 0.7;

/** How far one upload has come, and how fast. */
export class UploadMeter {
  private readonly startedAt = performance.now();
  private readonly read = new Map<PackSource, number>();
  private readonly skipped = new Map<PackSource, number>();
  private movedAt = this.startedAt;

  get bytes(): number {
    return [...this.read.values()].reduce((sum, bytes) => sum + bytes, 0);
  }

  /** Those that were read and not sent, since the store had them. */
  get skippedBytes(): number {
    return [...this.skipped.values()].reduce((sum, bytes) => sum + bytes, 0);
  }

  /** From its start to its latest bytes, which leaves out a stall that still lasts. */
  get movingMs(): number {
    return this.movedAt - this.startedAt;
  }

  /** What can safely be expected to get through in that time. */
  bytesIn(ms: number): number {
    if (ms === Number.POSITIVE_INFINITY) return ms;
    return (CAUTION * this.bytes * ms) / (performance.now() - this.startedAt);
  }

  /** A source that is read again, after a failure, counts from its start. */
  counting(source: PackSource): PackSource {
    const note = (bytes: number): void => {
      this.read.set(source, bytes);
      this.movedAt = performance.now();
    };
    if (source.kind === 'shared')
      return { ...source, read: () => source.read().finally(() => note(bytesOf([source]))) };
    const onProgress = (done: number, skipped: number): void => {
      note(done);
      this.skipped.set(source, skipped);
      source.onProgress?.(done, skipped);
    };
    return { ...source, onProgress };
  }
}
