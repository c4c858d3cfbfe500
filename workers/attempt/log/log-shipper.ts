import { encodeLine } from '../../../shared/contracts/log-lines.js';
import type { Reply } from '../../../shared/protocol/calls.js';
import type { ControlLink } from '../../../shared/protocol/control-link.js';
import { MessageRefused } from '../../../shared/protocol/failures.js';
import { MIB, plural } from '../../../shared/runtime/units.js';
import { Doorbell, pause } from '../../../shared/runtime/waiting.js';
import { StoreRefused } from '../../../shared/storage/store.js';
import type { FencedCalls } from '../host/fenced-calls.js';
import type { LogChunk, LogSpool } from './log-spool.js';

// The size at which the log's tail in Redis is moved to the store. Members share one tail, and the others leave this to
// rank 0 until it holds a whole segment, which all would store alike.
const STORE_ABOVE_BYTES = { leader: MIB / 2, others: 1.5 * MIB };
// Lets a chatty script's lines travel together.
const GATHER_MS = 20;
// While the script is silent, this is how lines that Redis has lost are found and sent again.
const CHECK_EVERY_MS = 2000;

type Ack = Extract<Reply<'appendLog'>, { status: 'done' }>;
type Storing = 'stored' | 'away' | 'refused';

/** Sends an attempt's lines in order and exactly once, and keeps them until they are in the store. */
export class LogShipper {
  private readonly bell = new Doorbell();
  private readonly closing = new AbortController();
  private readonly stopped = new AbortController();
  private readonly signal: AbortSignal;
  /** Taken from the spool and numbered, but not yet in the store. */
  private unstored: (LogChunk & { first: number })[] = [];
  private numbered = 0;
  private accepted = 0;
  private storing: Promise<Storing> | undefined;
  private readonly shipping: Promise<void>;

  constructor(
    private readonly link: ControlLink,
    private readonly calls: FencedCalls,
    private readonly spool: LogSpool,
  ) {
    this.signal = AbortSignal.any([calls.signal, this.stopped.signal]);
    this.shipping = this.keepShipping();
    // It fails only when it is stopped or the attempt is abandoned, and `close` reports that.
    this.shipping.catch(() => {});
  }

  readonly wake = this.bell.ring;

  /** Resolves once Redis has every line. */
  close(): Promise<void> {
    this.closing.abort();
    return this.shipping;
  }

  /** Sends nothing more. */
  stop(): void {
    this.stopped.abort();
  }

  /** Moves what is left of the tail to the store. If that fails, the sweep does it later. */
  async storeRest(): Promise<void> {
    await this.storing;
    await this.storeTail();
  }

  private storeTail(): Promise<Storing> {
    this.storing ??= this.link
      .storeLog({ task: this.calls.task })
      .then(
        ({ status }): Storing => (status === 'done' ? 'stored' : 'away'),
        (error): Storing => (error instanceof StoreRefused ? 'refused' : 'away'),
      )
      .finally(() => {
        this.storing = undefined;
      });
    return this.storing;
  }

  private async keepShipping(): Promise<void> {
    const { spool, closing } = this;
    // Sent at once, the first line would make Redis sync its disk, and so delay the calls that start the script.
    await pause(GATHER_MS, closing.signal);
    for (;;) {
      if (spool.isEmpty && this.accepted === this.numbered) {
        if (closing.signal.aborted) return;
        await this.untilMoreLines();
        if (spool.isEmpty && (closing.signal.aborted || this.unstored.length === 0)) continue;
      }
      const blocked = await this.shipNext();
      // A store that will never take the log must not keep the job from ending.
      if (blocked === 'refused' && closing.signal.aborted) return;
      if (blocked) await pause(500, this.signal);
      if (!spool.hasFullChunk) await pause(GATHER_MS, closing.signal);
    }
  }

  /** Waits for more lines, or until a check is due. It loops, since the bell may have rung for lines already sent. */
  private async untilMoreLines(): Promise<void> {
    const { signal } = this.closing;
    const checkAt = performance.now() + CHECK_EVERY_MS;
    while (this.spool.isEmpty && !signal.aborted && performance.now() < checkAt)
      await this.bell.wait(checkAt - performance.now(), signal);
  }

  private nextChunk(): LogChunk | undefined {
    const lost = this.unstored.find(({ first }) => first === this.accepted);
    const chunk = lost ?? this.spool.take();
    if (chunk && !lost) this.number(chunk);
    return chunk;
  }

  private number(chunk: LogChunk): void {
    this.unstored.push({ ...chunk, first: this.numbered });
    this.numbered += chunk.lines;
  }

  private async append(first: number, chunk: LogChunk | undefined): Promise<Ack> {
    const send = (bytes: Buffer): Promise<Ack> =>
      this.calls.make((task, signal) => this.link.appendLog({ task, first, bytes }, signal), this.signal);
    try {
      return await send(chunk?.bytes ?? Buffer.alloc(0));
    } catch (error) {
      if (!(error instanceof MessageRefused && chunk)) throw error;
      // Its lines are numbered already, so as many must take their place.
      const notice = encodeLine(
        'baton',
        `[baton] ${plural(chunk.lines, 'line')} dropped here: ${error.message}`,
      );
      return send(Buffer.from(notice + encodeLine('baton', '').repeat(chunk.lines - 1)));
    }
  }

  /** Returns why, if the tail in Redis takes no more and moving it to the store does not help. */
  private async shipNext(): Promise<Exclude<Storing, 'stored'> | undefined> {
    const chunk = this.nextChunk();
    const first = this.accepted;
    const { accepted, stored, tail_bytes } = await this.append(first, chunk);
    this.accepted = accepted;
    this.unstored = this.unstored.filter((kept) => kept.first + kept.lines > stored);
    if (accepted !== this.numbered && !this.unstored.some((kept) => kept.first === accepted)) {
      // Lines that were thought stored are gone. Those still here follow what is left.
      this.numbered = accepted;
      for (const kept of this.unstored.splice(0)) this.number(kept);
    }
    const storeAbove = STORE_ABOVE_BYTES[this.calls.task.rank === 0 ? 'leader' : 'others'];
    const storing = tail_bytes >= storeAbove ? this.storeTail() : undefined;
    if (!chunk || accepted !== first) return undefined;
    // A tail with room takes no lines once another member has reported the attempt's outcome.
    const how = (await storing) ?? 'away';
    return how === 'stored' ? undefined : how;
  }
}
