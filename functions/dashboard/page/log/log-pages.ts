import type { LogLine } from '../../../../shared/contracts/job.js';
import { RETRY_MS } from '../api/polling.js';
import { type LogSource, readLog } from '../api/requests.js';
import { LogScan } from './log-scan.js';

const PAGE_LINES = 250;
const PAGES_KEPT = 20;

function pageOf(row: number): number {
  return Math.floor((row - 1) / PAGE_LINES);
}

/** Numbers are skipped where the middle of an overlong log was dropped. */
function withGapsFilled(read: LogLine[], after: number, count: number): LogLine[] {
  const byNumber = new Map(read.map((line) => [line.line, line]));
  return Array.from({ length: count }, (_, index) => after + 1 + index).map(
    (line) => byNumber.get(line) ?? { line, source: 'baton', text: '[baton] dropped' },
  );
}

/**
 * The few pages of a log that were in view lately. One request at a time, for what is in view by then. Rows are
 * counted from 1. In the whole log a row is the line with that number; one node's rows are found by reading it once.
 */
export class LogPages {
  problem: string | undefined;
  private readonly pages = new Map<number, LogLine[]>();
  private wanted: number[] = [];
  private loading = false;
  private rows = 0;
  private readonly scan: LogScan | undefined;
  /** For one node's rows: the number of each one's line. */
  private readonly lineNumbers: number[] = [];
  private scanned = { rows: 0, lines: 0 };

  constructor(
    private readonly source: LogSource,
    private readonly onChange: () => void,
  ) {
    if (source.node === undefined) return;
    this.scan = new LogScan(source, {
      add: ({ line }) => this.lineNumbers.push(line),
      report: (lines) => {
        this.scanned = { rows: this.lineNumbers.length, lines };
        onChange();
      },
    });
  }

  /** How many rows are known of a log with so many lines, and how many of those lines have been searched for them. */
  extent(lines: number): { rows: number; lines: number } {
    return this.scan ? this.scanned : { rows: lines, lines };
  }

  row(number: number): LogLine | undefined {
    return this.pages.get(pageOf(number))?.[(number - 1) % PAGE_LINES];
  }

  /** Undefined for a line of one node that has not been counted yet. */
  rowOf(line: number): number | undefined {
    if (!this.scan) return line;
    return line <= this.scanned.lines ? this.lineNumbers.indexOf(line) + 1 : undefined;
  }

  show(first: number, last: number, lines: number): void {
    void this.scan?.readUpTo(lines);
    this.wanted = Array.from(
      { length: pageOf(last) - pageOf(first) + 1 },
      (_, index) => pageOf(first) + index,
    );
    this.rows = this.extent(lines).rows;
    if (!this.loading) void this.loadWanted();
  }

  close(): void {
    void this.scan?.readUpTo(0);
    this.wanted = [];
  }

  private missingFrom(page: number): number {
    return Math.min(PAGE_LINES, this.rows - page * PAGE_LINES) - (this.pages.get(page)?.length ?? 0);
  }

  private async loadWanted(): Promise<void> {
    this.loading = true;
    for (;;) {
      const page = this.wanted.find((each) => this.missingFrom(each) > 0);
      if (page === undefined) break;
      this.problem = await this.load(page).then(
        () => undefined,
        (error: Error) => error.message,
      );
      this.onChange();
      if (this.problem) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.loading = false;
  }

  private async load(page: number): Promise<void> {
    const known = this.pages.get(page) ?? [];
    const firstLine = this.lineNumbers[page * PAGE_LINES] ?? page * PAGE_LINES + 1;
    const after = known.at(-1)?.line ?? firstLine - 1;
    const count = this.missingFrom(page);
    const read = await readLog(this.source, after, count);
    if (read.length === 0) throw new Error('These lines cannot be read just now.');
    known.push(...(this.scan ? read : withGapsFilled(read, after, count)));
    this.pages.delete(page);
    this.pages.set(page, known);
    for (const oldest of [...this.pages.keys()].slice(0, -PAGES_KEPT)) this.pages.delete(oldest);
  }
}
