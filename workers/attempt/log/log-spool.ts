import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { encodeLine } from '../../../shared/contracts/log-lines.js';
import { KIB, MIB, plural } from '../../../shared/runtime/units.js';

export interface LogChunk {
  lines: number;
  bytes: Buffer;
}

/** Lines that wait in memory or in a file, or, with neither, lines that were dropped. */
interface Waiting {
  lines: number;
  size: number;
  bytes?: Buffer;
  file?: string;
}

const CHUNK_LENGTH = 256 * KIB;
const SPILL_ABOVE_BYTES = 4 * MIB;
const MEMORY_LIMIT_BYTES = 16 * MIB;

/**
 * Lines on their way to Redis. They wait in memory, then on disk; past the limit, or on a full disk, the middle
 * is dropped. Files are written synchronously, so that a flood slows down instead of filling memory.
 */
export class LogSpool {
  private readonly waiting: Waiting[] = [];
  private open = { lines: 0, text: '' };
  private size = 0;
  private inMemory = 0;
  private files = 0;

  constructor(
    private readonly filePrefix: string,
    private readonly limitBytes: number,
  ) {}

  get isEmpty(): boolean {
    return this.waiting.length === 0 && this.open.lines === 0;
  }

  get hasFullChunk(): boolean {
    return this.waiting.length > 0;
  }

  add(encodedLine: string): void {
    this.open.text += encodedLine;
    this.open.lines++;
    if (this.open.text.length >= CHUNK_LENGTH) this.seal();
  }

  take(): LogChunk | undefined {
    if (this.waiting.length === 0 && this.open.lines > 0) this.seal();
    const next = this.waiting.shift();
    if (!next) return undefined;
    const bytes = next.bytes ?? this.readBack(next);
    this.forget(next);
    if (bytes) return { lines: next.lines, bytes };
    const marker = `[baton] ${plural(next.lines, 'line')} dropped here: the log outgrew BATON_MAX_LOG_SIZE or the worker's disk`;
    return { lines: 1, bytes: Buffer.from(encodeLine('baton', marker)) };
  }

  /** Returns how many lines were waiting. */
  discard(): number {
    const lines = this.waiting.reduce((sum, chunk) => sum + chunk.lines, this.open.lines);
    for (const chunk of this.waiting.splice(0)) this.forget(chunk);
    this.open = { lines: 0, text: '' };
    return lines;
  }

  private seal(): void {
    const bytes = Buffer.from(this.open.text);
    const file = this.inMemory > SPILL_ABOVE_BYTES ? this.spill(bytes) : undefined;
    this.waiting.push({ lines: this.open.lines, size: bytes.length, ...(file ? { file } : { bytes }) });
    this.open = { lines: 0, text: '' };
    this.size += bytes.length;
    if (!file) this.inMemory += bytes.length;
    while ((this.size > this.limitBytes || this.inMemory > MEMORY_LIMIT_BYTES) && this.dropFromMiddle());
  }

  private spill(bytes: Buffer): string | undefined {
    const file = `${this.filePrefix}-${this.files++}`;
    try {
      writeFileSync(file, bytes, { mode: 0o600 });
      return file;
    } catch {
      rmSync(file, { force: true });
      return undefined;
    }
  }

  private readBack({ file }: Waiting): Buffer | undefined {
    try {
      return file ? readFileSync(file) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Widens the one gap, or opens it. The first chunk and the last always stay. */
  private dropFromMiddle(): boolean {
    const { waiting } = this;
    const gapAt = waiting.findIndex(({ size }) => size === 0);
    const at = gapAt < 0 ? waiting.length >> 1 : gapAt + 2 < waiting.length ? gapAt + 1 : gapAt - 1;
    const dropped = waiting[at];
    if (!dropped || at === 0 || at === waiting.length - 1) return false;
    const gap = waiting[gapAt];
    if (gap) gap.lines += dropped.lines;
    waiting.splice(at, 1, ...(gap ? [] : [{ lines: dropped.lines, size: 0 }]));
    this.forget(dropped);
    return true;
  }

  private forget({ size, bytes, file }: Waiting): void {
    this.size -= size;
    if (bytes) this.inMemory -= size;
    if (file) rmSync(file, { force: true });
  }
}
