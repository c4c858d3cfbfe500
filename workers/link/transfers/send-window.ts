import type { NetworkSettings } from '../../../shared/config/settings.js';
import { MOST_PIECE_BYTES } from '../../../shared/protocol/transfers.js';
import { Outage } from '../../../shared/runtime/errors.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { unlessAborted } from '../../../shared/runtime/waiting.js';
import { CONNECTIONS } from './transfer-context.js';

const FIRST_WIDTH = 4;
/** Bounds memory, since the parts of a huge file are large: S3 takes only 10,000. */
const MOST_BYTES_IN_FLIGHT = 96 * MIB;
const LEAST_PIECE_BYTES = 64 * KIB;

/**
 * How much a worker sends at once. A request that is cut is lost whole, and on a slow link each takes longer the more
 * there are. So a failure halves their number and successes raise it again, as in TCP.
 */
export class SendWindow {
  /** Shrinks only on a link that cannot carry even one piece at a time. */
  pieceBytes = MOST_PIECE_BYTES;
  private width = FIRST_WIDTH;
  private narrowedAt = 0;
  private requests = 0;
  private bytes = 0;
  private readonly waiting = new Set<{ bytes: number; begin(): void }>();

  constructor(private readonly settings: NetworkSettings) {}

  /** Sends when it is this request's turn. */
  async run<T>(bytes: number, send: () => Promise<T>, signal: AbortSignal): Promise<T> {
    const request = { bytes, begin() {} };
    const turn = new Promise<void>((resolve) => {
      request.begin = resolve;
    });
    this.waiting.add(request);
    this.admit();
    try {
      await unlessAborted(turn, signal);
      return await this.learnFrom(send);
    } finally {
      if (!this.waiting.delete(request)) {
        this.requests--;
        this.bytes -= bytes;
      }
      this.admit();
    }
  }

  private admit(): void {
    for (const request of this.waiting) {
      const fits = this.requests + 1 <= this.width && this.bytes + request.bytes <= MOST_BYTES_IN_FLIGHT;
      if (!fits && this.requests > 0) return;
      this.waiting.delete(request);
      this.requests++;
      this.bytes += request.bytes;
      request.begin();
    }
  }

  private async learnFrom<T>(send: () => Promise<T>): Promise<T> {
    const startedAt = performance.now();
    const wasQuick = (): boolean => performance.now() - startedAt < this.settings.connectTimeoutMs / 2;
    try {
      const answer = await send();
      const isCautious = this.narrowedAt > 0 && !wasQuick();
      this.width = Math.min(CONNECTIONS, this.width + (isCautious ? 1 / this.width : 1));
      if (wasQuick()) this.pieceBytes = Math.min(MOST_PIECE_BYTES, this.pieceBytes * 2);
      return answer;
    } catch (error) {
      // Requests that fail together count once.
      if (error instanceof Outage && startedAt > this.narrowedAt) {
        if (this.width < 2 && !wasQuick())
          this.pieceBytes = Math.max(LEAST_PIECE_BYTES, this.pieceBytes >> 1);
        this.width = Math.max(1, this.width / 2);
        this.narrowedAt = performance.now();
      }
      throw error;
    }
  }
}
