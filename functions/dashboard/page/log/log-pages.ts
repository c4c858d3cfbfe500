import type { LogLine } from '../../../../shared/contracts/job.js';
import { RETRY_MS } from '../api/polling.js';
import { readLog } from '../api/requests.js';

const PAGE_LINES = 250;
const PAGES_KEPT = 20;

function pageOf(line: number): number {
  return Math.floor((line - 1) / PAGE_LINES);
}

/** The few pages of a log that were in view lately. One request at a time, for what is in view by then. */
export class LogPages {
  problem: string | undefined;
  private readonly pages = new Map<number, LogLine[]>();
  private wanted: number[] = [];
  private lines = 0;
  private loading = false;

  constructor(
    private readonly jobId: string,
    private readonly onChange: () => void,
  ) {}

  line(number: number): LogLine | undefined {
    return this.pages.get(pageOf(number))?.[(number - 1) % PAGE_LINES];
  }

  show(first: number, last: number, lines: number): void {
    this.wanted = Array.from(
      { length: pageOf(last) - pageOf(first) + 1 },
      (_, index) => pageOf(first) + index,
    );
    this.lines = lines;
    if (!this.loading) void this.loadWanted();
  }

  close(): void {
    this.wanted = [];
  }

  private missingFrom(page: number): number {
    return Math.min(PAGE_LINES, this.lines - page * PAGE_LINES) - (this.pages.get(page)?.length ?? 0);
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
    const [after, count] = [page * PAGE_LINES + known.length, this.missingFrom(page)];
    const read = await readLog(this.jobId, after, count);
    if (read.length === 0) throw new Error('These lines cannot be read just now.');
    const byNumber = new Map(read.map((line) => [line.line, line]));
    // Numbers are skipped where the middle of an overlong log was dropped.
    for (let line = after + 1; line <= after + count; line++)
      known.push(byNumber.get(line) ?? { line, source: 'baton', text: '[baton] dropped' });
    this.pages.delete(page);
    this.pages.set(page, known);
    for (const oldest of [...this.pages.keys()].slice(0, -PAGES_KEPT)) this.pages.delete(oldest);
  }
}
