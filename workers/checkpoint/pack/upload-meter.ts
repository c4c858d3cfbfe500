import { bytesOf } from './pack-plan.js';
import type { PackSource } from './pack-sources.js';

/** Bytes are counted as they are read, and some of those are still in a buffer. */
const CAUTION = 0.7;

/** How far one upload has come, and how fast. */
export class UploadMeter {
  private readonly startedAt = performance.now();
  private readonly read = new Map<PackSource, number>();

  get bytes(): number {
    return [...this.read.values()].reduce((sum, bytes) => sum + bytes, 0);
  }

  /** What can safely be expected to get through in that time. */
  bytesIn(ms: number): number {
    if (ms === Number.POSITIVE_INFINITY) return ms;
    return (CAUTION * this.bytes * ms) / (performance.now() - this.startedAt);
  }

  /** A source that is read again, after a failure, counts from its start. */
  counting(source: PackSource): PackSource {
    const { read } = this;
    if (source.kind === 'shared')
      return { ...source, read: () => source.read().finally(() => read.set(source, bytesOf([source]))) };
    async function* counted(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      let bytes = 0;
      for await (const chunk of chunks) {
        yield chunk;
        bytes += chunk.length;
        read.set(source, bytes);
      }
    }
    return { ...source, read: () => counted(source.read()) };
  }
}
