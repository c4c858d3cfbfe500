import { KIB, MIB } from '../../shared/runtime/units.js';

const SHARED_BYTES = 32 * MIB;
const READ_BYTES = { least: 32 * KIB, most: MIB };
const NOTHING = Buffer.alloc(0);

/**
 * Bytes that were fetched for a client and not yet sent. All clients share one allowance, and the one that has gone
 * longest without reading loses its bytes to the others. So nobody waits for room, and a stalled client holds none.
 */
export class ReadAhead {
  /** With the size of each, and those that read last at the end. */
  private static readonly filled = new Map<ReadAhead, number>();
  private static filledBytes = 0;

  /** How much to fetch next. It grows while the client takes all that is fetched, and shrinks when some is lost. */
  wanted = READ_BYTES.least;
  /** What is left. It may be emptied at any `await`, and must then be fetched again. */
  bytes: Buffer = NOTHING;

  fill(bytes: Buffer): void {
    this.release();
    if (bytes.length === 0) return;
    for (const oldest of ReadAhead.filled.keys()) {
      if (ReadAhead.filledBytes + bytes.length <= SHARED_BYTES) break;
      oldest.release();
      oldest.wanted = Math.max(READ_BYTES.least, oldest.wanted / 4);
    }
    this.bytes = bytes;
    ReadAhead.filled.set(this, bytes.length);
    ReadAhead.filledBytes += bytes.length;
  }

  consume(length: number): void {
    this.bytes = this.bytes.subarray(length);
    const size = ReadAhead.filled.get(this) ?? 0;
    if (this.bytes.length > 0) {
      ReadAhead.filled.delete(this);
      ReadAhead.filled.set(this, size);
    } else {
      this.release();
      this.wanted = Math.min(READ_BYTES.most, this.wanted * 2);
    }
  }

  release(): void {
    ReadAhead.filledBytes -= ReadAhead.filled.get(this) ?? 0;
    ReadAhead.filled.delete(this);
    this.bytes = NOTHING;
  }
}
