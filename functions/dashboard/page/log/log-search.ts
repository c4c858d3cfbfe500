import { type LogSource, matchingLines } from '../api/requests.js';

const BATCH_MATCHES = 1000;

/** The lines of a growing log that hold a text. The server finds them from the start, a batch at a time. */
export class LogSearch {
  readonly matches: number[] = [];
  /** The place in `matches` of the one to show. It may be one that is still to come. */
  chosen = 0;
  isSearching = false;
  problem: string | undefined;
  /** False while there may be more than the batches so far have brought. */
  isWhole = false;
  private searchedLines = 0;
  private lines = 0;
  private readonly closing = new AbortController();

  constructor(
    private readonly source: LogSource,
    readonly text: string,
    private readonly onChange: () => void,
  ) {}

  /** Tells it how long the log is by now. */
  cover(lines: number): void {
    this.lines = lines;
    void this.searchOn();
  }

  /** Goes round at either end, once all matches are known. */
  step(by: 1 | -1): void {
    const [wanted, count] = [this.chosen + by, this.matches.length];
    if (this.isWhole && count > 0) this.chosen = (wanted + count) % count;
    else this.chosen = Math.max(0, Math.min(wanted, count));
    this.onChange();
    void this.searchOn();
  }

  close(): void {
    this.closing.abort();
  }

  private async searchOn(): Promise<void> {
    const { lines, matches } = this;
    const isWanted = this.isWhole
      ? this.searchedLines < lines
      : this.chosen >= matches.length || this.problem;
    if (this.isSearching || !isWanted) return;
    [this.isSearching, this.problem] = [true, undefined];
    const before = matches.length;
    const range = { after: Math.max(this.searchedLines, matches.at(-1) ?? 0), limit: BATCH_MATCHES };
    try {
      for await (const found of matchingLines(this.source, this.text, range, this.closing.signal)) {
        matches.push(...found);
        this.onChange();
      }
      this.isWhole = matches.length - before < BATCH_MATCHES;
      if (this.isWhole) this.searchedLines = lines;
      this.chosen = Math.max(0, Math.min(this.chosen, matches.length - 1));
    } catch (error) {
      this.problem = (error as Error).message;
    }
    this.isSearching = false;
    this.onChange();
    if (!this.problem) await this.searchOn();
  }
}
