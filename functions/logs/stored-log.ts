import { layout } from '../../shared/storage/layout.js';
import { ObjectMissing, type Store } from '../../shared/storage/store.js';
import { headerOf, listSegments, type Segment } from '../state/logs/segments.js';
import { LINE_BREAK, type LogPlace, wholePart } from './log-bytes.js';

// The log of a long job has tens of thousands, and each reader has a list of its own.
const SEGMENTS_REMEMBERED = 500;

interface Extent extends Omit<Segment, 'key'> {
  /** Another segment, or the tail, goes on from its end. */
  isContinued: boolean;
}

/** The bytes from a place on, or the number of the last line that is missing there. */
type Found = { bytes: Buffer } | { missingUntil: number };

/** One reader's way through the segments of a log. */
export class StoredLog {
  private ahead: Extent[] = [];
  /** Where the reader is in the segment that it last read. */
  private position: { segment: Extent; byte: number } | undefined;

  constructor(
    private readonly store: Store,
    private readonly jobId: string,
  ) {}

  /** `stored` is how many lines the store was given. The caller tells `advance` how many of the bytes it has used. */
  async read(place: LogPlace, stored: number, maxBytes: number, signal: AbortSignal): Promise<Found> {
    const segment = await this.segmentAt(place, stored);
    if (!segment || segment.first > place.after)
      return { missingUntil: Math.min(stored, segment?.first ?? stored) };
    try {
      const { byte, bytes } = await this.readFrom(segment, place, maxBytes, signal);
      this.position = { segment, byte };
      const isCutOff = byte + bytes.length >= segment.size && !bytes.includes(LINE_BREAK);
      return isCutOff ? { missingUntil: segment.end } : { bytes: wholePart(bytes) };
    } catch (error) {
      if (!(error instanceof ObjectMissing)) throw error;
      // The sweep dropped it after it was listed.
      this.ahead = [];
      return { bytes: Buffer.alloc(0) };
    }
  }

  advance(length: number): void {
    if (this.position) this.position.byte += length;
  }

  /**
   * A segment that was still on its way when Redis lost its data is continued by none. The members of an attempt have
   * sent its lines again in another order, so it is passed over.
   */
  private async segmentAt({ after }: LogPlace, stored: number): Promise<Extent | undefined> {
    const isAhead = ({ end }: { end: number }): boolean => end > after;
    if (!this.ahead.some(isAhead)) {
      const listed = (await listSegments(this.store, this.jobId)).filter(
        (segment) => isAhead(segment) && segment.end <= stored,
      );
      const starts = new Set([stored, ...listed.map(({ first }) => first)]);
      this.ahead = listed
        .slice(0, SEGMENTS_REMEMBERED)
        .map(({ first, end, size }) => ({ first, end, size, isContinued: starts.has(end) }));
    }
    const ahead = this.ahead.filter(isAhead);
    return ahead.find(({ first, isContinued }) => first <= after && isContinued) ?? ahead[0];
  }

  private async readFrom(
    segment: Extent,
    { after, offset }: LogPlace,
    maxBytes: number,
    signal: AbortSignal,
  ) {
    const key = layout.logSegment(this.jobId, segment.first, segment.end);
    const fetch = async (start: number, length: number): Promise<Buffer> => {
      const range = { start, end: Math.min(segment.size, start + length) };
      return Buffer.concat(await (await this.store.get(key, { range, signal })).toArray());
    };
    if (this.position?.segment === segment)
      return { byte: this.position.byte, bytes: await fetch(this.position.byte, maxBytes) };

    // A segment has no index, so a place inside it is found by counting lines.
    const start = await fetch(0, after === segment.first ? offset + maxBytes : segment.size);
    let byte = headerOf(key, start).length;
    for (let line = segment.first; line < after; line++)
      byte = start.indexOf(LINE_BREAK, byte) + 1 || start.length;
    byte += offset;
    // A copy, so that the rest can be freed.
    return { byte, bytes: Buffer.from(start.subarray(byte, byte + maxBytes)) };
  }
}
