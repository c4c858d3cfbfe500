import type { LogLine } from '../../../shared/contracts/job.js';
import type { Backends } from '../../../shared/records/job-records.js';
import {
  decodeLines,
  listSegments,
  readSegment,
  type Segment,
} from '../../../shared/records/log-segments.js';
import { plural } from '../../../shared/runtime/units.js';
import { readLogTail } from '../../../shared/state/logs/read-log-tail.js';
import { ObjectMissing } from '../../../shared/storage/store.js';

type Tail = NonNullable<Awaited<ReturnType<typeof readLogTail>>>;

/** The next lines, and the job as it was when they were read. Undefined once the job is purged. */
export type LogPage = (Pick<Tail, 'state' | 'open'> & { lines: LogLine[]; caughtUp: boolean }) | undefined;

/** Reads a log from any line on: first what is in the store, then the tail in Redis. */
export class LogReader {
  private segments: Segment[] = [];

  constructor(
    private readonly backends: Backends,
    private readonly jobId: string,
    /** The number of the last line that was read. */
    public after: number,
  ) {}

  async next(signal: AbortSignal): Promise<LogPage> {
    const tail = await readLogTail(this.backends.redis, this.jobId, this.after);
    if (!tail) return undefined;
    const lines =
      this.after < tail.stored
        ? await this.readStored(tail.stored, signal)
        : tail.chunks.flatMap((chunk) => decodeLines(chunk.text, chunk.first, this.after));
    this.after = lines.at(-1)?.line ?? this.after;
    return { state: tail.state, open: tail.open, lines, caughtUp: this.after >= tail.lines };
  }

  private async readStored(stored: number, signal: AbortSignal): Promise<LogLine[]> {
    const { store } = this.backends;
    const isAhead = (segment: Segment): boolean => segment.end > this.after;
    if (!this.segments.some(isAhead)) this.segments = await listSegments(store, this.jobId);
    const segment = this.segments.find(isAhead);
    if (!segment || segment.first > this.after)
      return [this.gapUntil(Math.min(stored, segment?.first ?? stored))];
    try {
      const lines = decodeLines(await readSegment(store, segment, signal), segment.first, this.after);
      return lines.length > 0 ? lines : [this.gapUntil(segment.end)];
    } catch (error) {
      if (!(error instanceof ObjectMissing)) throw error;
      // The sweep dropped it after it was listed.
      this.segments = [];
      return [];
    }
  }

  private gapUntil(line: number): LogLine {
    return {
      line,
      source: 'baton',
      text: `[baton] ${plural(line - this.after, 'line')} dropped here: the log outgrew BATON_MAX_LOG_SIZE`,
    };
  }
}
