import type { LogLine } from '../../../../shared/contracts/job.js';
import { RETRY_MS } from '../api/polling.js';
import { type LogSource, readLog } from '../api/requests.js';

// A batch is parsed in one go, so it must be short enough for the page to stay responsive.
const BATCH_LINES = 5000;
const FIRST_BATCH_LINES = 200;
const BATCH_CHARACTERS = 4_000_000;
const REPORT_MS = 500;

interface Consumer {
  add(line: LogLine): void;
  /** Now and then, and when all that was wanted is read. `read` counts the lines of all nodes. */
  report(read: number): void;
}

/** Whether so many lines take more than a moment to read. */
export function isLongRead(lines: number): boolean {
  return lines > BATCH_LINES;
}

/** Reads one node's lines of a growing log once, from its start. */
export class LogScan {
  private read = 0;
  private wanted = 0;
  private batchLines = FIRST_BATCH_LINES;
  private reading = false;
  private reportedAt = 0;

  constructor(
    private readonly source: LogSource,
    private readonly consumer: Consumer,
  ) {}

  async readUpTo(line: number): Promise<void> {
    this.wanted = line;
    if (this.reading) return;
    this.reading = true;
    while (this.read < this.wanted) await this.readBatch();
    this.reading = false;
  }

  private async readBatch(): Promise<void> {
    const { wanted, batchLines } = this;
    const lines = await readLog(this.source, this.read, batchLines).catch(() => undefined);
    if (!lines) return new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    for (const line of lines) this.consumer.add(line);
    // After a batch that is not full, the rest of the log is of other nodes.
    this.read = Math.max(lines.at(-1)?.line ?? this.read, lines.length < batchLines ? wanted : 0);
    const characters = lines.reduce((sum, { text }) => sum + text.length + 1, 0);
    if (characters > 0)
      this.batchLines = Math.min(BATCH_LINES, Math.ceil((BATCH_CHARACTERS * lines.length) / characters));
    if (this.read < this.wanted && performance.now() - this.reportedAt < REPORT_MS) return;
    this.reportedAt = performance.now();
    this.consumer.report(this.read);
  }
}
