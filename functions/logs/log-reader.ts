import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { LogLine } from '../../shared/contracts/job.js';
import { decodeLine } from '../../shared/contracts/log-lines.js';
import { plainText } from '../../shared/runtime/terminal-codes.js';
import { KIB, plural } from '../../shared/runtime/units.js';
import { ApiError } from '../api-error.js';
import { type LogStatus, readLogText } from '../state/logs/read-log-text.js';
import type { Backends } from '../state/records/job-records.js';
import { type LogPlace, wholePart } from './log-bytes.js';
import { ReadAhead } from './read-ahead.js';
import { StoredLog } from './stored-log.js';

type LineHead = Omit<LogLine, 'text'>;

/** How a line is written. It comes in parts, so that a long line is never held whole. */
export interface LineFormat {
  start(head: LineHead): string;
  text(part: string): string;
  end: string;
}

/** Which lines are wanted. */
export interface LogRange {
  after: number;
  lastLine?: number;
  /** Only this node's. An attempt on one node has only node 0, and a notice of missing lines is for every node. */
  node?: number | undefined;
  /** Only those that hold this text, in any case and whatever their colours. */
  search?: string | undefined;
  /** At most so many. */
  limit?: number | undefined;
}

/** The next output, and the job as it was when that was read. Undefined once the job is purged. */
export type LogPage = (Pick<LogStatus, 'state' | 'open'> & { output: Buffer; caughtUp: boolean }) | undefined;

// A client that does not read holds one page. Formatting can make a slice ten times as long, or more.
const PAGE_LENGTH = 32 * KIB;
const SLICE_BYTES = 2 * KIB;
// Lines of other nodes fill no page, but take time.
const SLICES_PER_PAGE = 64;

// For all readers together. A turn never waits for a client, and a slow store holds up no reader of a tail.
const inTurnAtRedis = pLimit(16);
const inTurnAtStore = pLimit(16);
// Node accepts one connection in each round of its event loop, so a round must not make a page for every reader.
const inTurnAtEventLoop = pLimit(1);

/** Reads a log from any line on: first what is in the store, then the tail in Redis. */
export class LogReader {
  private readonly place: LogPlace;
  private readonly readAhead = new ReadAhead();
  private readonly stored: StoredLog;
  private status: LogStatus | undefined;
  private readonly node: number | undefined;
  private readonly lastLine: number;
  private linesLeft: number;
  /** Whether the line that was begun last is wanted. */
  private isWanted = false;
  private readonly search: string | undefined;
  /** In a search, a line is held until its end shows whether it matches. */
  private held: { head: LineHead; text: string } | undefined;

  constructor(
    private readonly backends: Backends,
    private readonly jobId: string,
    private readonly format: LineFormat,
    { after, lastLine = Number.POSITIVE_INFINITY, node, search, limit = Number.POSITIVE_INFINITY }: LogRange,
  ) {
    [this.node, this.lastLine, this.linesLeft] = [node, lastLine, limit];
    this.search = search?.toLowerCase();
    this.place = { after, offset: 0 };
    this.stored = new StoredLog(backends.store, jobId);
  }

  get hasReachedLastLine(): boolean {
    return this.place.after >= this.lastLine || this.linesLeft === 0;
  }

  /** A page may end in the middle of a line, but not when the reader has caught up. */
  async next(signal: AbortSignal): Promise<LogPage> {
    await inTurnAtEventLoop(() => nextTurn());
    const missingUntil = this.readAhead.bytes.length === 0 ? await this.fetch(signal) : undefined;
    const { status, place } = this;
    if (place.offset > 0 && (!status || missingUntil || place.after >= status.lines)) {
      if (this.isWanted)
        throw new ApiError(503, 'unavailable', 'The line that was being sent is no longer in the log.');
      place.offset = 0;
    }
    if (!status) return undefined;
    const output = Buffer.from(missingUntil ? this.skipGap(missingUntil) : this.formatPage());
    return { state: status.state, open: status.open, output, caughtUp: place.after >= status.lines };
  }

  close(): void {
    this.readAhead.release();
  }

  /** Fills the read-ahead, or returns the number of the last line that is missing. */
  private async fetch(signal: AbortSignal): Promise<number | undefined> {
    const { place, readAhead } = this;
    this.status = await inTurnAtRedis(async () => {
      signal.throwIfAborted();
      const reply = await readLogText(this.backends.redis, {
        job_id: this.jobId,
        ...place,
        max_bytes: readAhead.wanted,
      });
      if (reply.status === 'gone') return undefined;
      const { text, ...status } = reply;
      readAhead.fill(wholePart(Buffer.from(text)));
      return status;
    });
    const stored = this.status?.stored ?? 0;
    if (place.after >= stored) return undefined;
    return inTurnAtStore(async () => {
      signal.throwIfAborted();
      const found = await this.stored.read(place, stored, readAhead.wanted, signal);
      if ('missingUntil' in found) return found.missingUntil;
      readAhead.fill(found.bytes);
      return undefined;
    });
  }

  private formatPage(): string {
    let page = '';
    for (let slices = 0; slices < SLICES_PER_PAGE && page.length < PAGE_LENGTH; slices++) {
      const { bytes } = this.readAhead;
      if (bytes.length === 0 || this.hasReachedLastLine) break;
      const slice = bytes.length > SLICE_BYTES ? wholePart(bytes.subarray(0, SLICE_BYTES)) : bytes;
      page += this.formatSlice(slice);
      this.readAhead.consume(slice.length);
      this.stored.advance(slice.length);
    }
    return page;
  }

  /** A slice is whole lines, of which the first may have been begun; or a part of one line. */
  private formatSlice(slice: Buffer): string {
    const { place } = this;
    const parts = slice.toString().split('\n');
    if (parts.length === 1) {
      const output = this.formatPart(parts[0] ?? '');
      place.offset += slice.length;
      return output;
    }
    let output = '';
    for (const part of parts.slice(0, -1)) {
      if (this.hasReachedLastLine) break;
      output += this.formatPart(part);
      if (this.isWanted) output += this.endLine();
      place.after++;
      place.offset = 0;
    }
    return output;
  }

  private formatPart(part: string): string {
    const { place } = this;
    if (place.offset > 0) return this.isWanted ? this.continueLine(part) : '';
    const { source, node, text } = decodeLine(part);
    this.isWanted = this.node === undefined || this.node === (node ?? 0);
    return this.isWanted ? this.beginLine({ line: place.after + 1, source, node }, text) : '';
  }

  private beginLine(head: LineHead, text: string): string {
    if (this.search === undefined) return this.format.start(head) + this.format.text(text);
    this.held = { head, text };
    return '';
  }

  private continueLine(part: string): string {
    if (!this.held) return this.format.text(part);
    this.held.text += part;
    return '';
  }

  private endLine(): string {
    const { held, format, search = '' } = this;
    this.held = undefined;
    if (held && !plainText(held.text).toLowerCase().includes(search)) return '';
    this.linesLeft--;
    return held ? format.start(held.head) + format.text(held.text) + format.end : format.end;
  }

  private skipGap(lastMissing: number): string {
    const { place } = this;
    const text = `[baton] ${plural(lastMissing - place.after, 'line')} dropped here: the log outgrew BATON_MAX_LOG_SIZE`;
    place.after = lastMissing;
    return this.beginLine({ line: lastMissing, source: 'baton' }, text) + this.endLine();
  }
}

/** The reader's lines, as far as the log has them now. */
export async function* logSoFar(reader: LogReader, signal: AbortSignal): AsyncGenerator<Buffer> {
  try {
    while (!reader.hasReachedLastLine) {
      signal.throwIfAborted();
      const page = await reader.next(signal);
      if (page?.output.length) yield page.output;
      if (!page || page.caughtUp) return;
    }
  } finally {
    reader.close();
  }
}
