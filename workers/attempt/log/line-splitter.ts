import { StringDecoder } from 'node:string_decoder';
import { formatBytes } from '../../../shared/runtime/units.js';

const FIRST_GLIMPSE_MS = 1000;
const RAREST_GLIMPSE_MS = 60_000;

/**
 * Turns one stream of text into lines. A line that is redrawn with carriage returns, as a progress bar is,
 * is kept in its last state, with ever rarer glimpses of it until then.
 */
export class LineSplitter {
  private current = '';
  /** The line as it was before the last carriage return. */
  private drawn = '';
  private glimpsed: string | undefined;
  private glimpseTimer: NodeJS.Timeout | undefined;
  private glimpseMs = FIRST_GLIMPSE_MS;
  private redrawing = false;

  constructor(
    private readonly maxLineBytes: number,
    private readonly emit: (line: string) => void,
  ) {}

  write(text: string): void {
    const pieces = text.split('\n');
    const unfinished = pieces.pop() ?? '';
    for (const piece of pieces) {
      this.draw(piece);
      this.endLine();
    }
    this.draw(unfinished);
    if (this.redrawing || this.isOverlong)
      this.glimpseTimer ??= setTimeout(() => this.glimpse(), this.glimpseMs);
  }

  end(): void {
    if (this.current || this.drawn) this.endLine();
    clearTimeout(this.glimpseTimer);
  }

  private get isOverlong(): boolean {
    return this.current.length > this.maxLineBytes;
  }

  private draw(piece: string): void {
    const states = piece.includes('\r') ? piece.split('\r') : [piece];
    for (const [index, state] of states.entries()) {
      if (index > 0) [this.drawn, this.current, this.redrawing] = [this.current || this.drawn, '', true];
      if (!this.isOverlong) this.current += state;
    }
  }

  private shown(): string {
    const line = this.current || this.drawn;
    // A character takes at most three bytes for each of its code units.
    if (line.length * 3 <= this.maxLineBytes || Buffer.byteLength(line) <= this.maxLineBytes) return line;
    const kept = new StringDecoder().write(Buffer.from(line).subarray(0, this.maxLineBytes));
    return `${kept} [baton: line cut at ${formatBytes(this.maxLineBytes)}]`;
  }

  private glimpse(): void {
    const line = this.shown();
    if (line && line !== this.glimpsed) this.emit(line);
    this.glimpsed = line || undefined;
    this.glimpseTimer = undefined;
    this.glimpseMs = Math.min(this.glimpseMs * 2, RAREST_GLIMPSE_MS);
  }

  private endLine(): void {
    const line = this.shown();
    if (line !== this.glimpsed) this.emit(line);
    clearTimeout(this.glimpseTimer);
    this.current = this.drawn = '';
    this.glimpsed = this.glimpseTimer = undefined;
    this.glimpseMs = FIRST_GLIMPSE_MS;
    this.redrawing = false;
  }
}
