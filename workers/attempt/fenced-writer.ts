import type { FencedWrite, WrittenJob } from '../../functions/state/attempts/fenced-write.js';
import { recordSnapshot } from '../../functions/state/records/job-records.js';
import type { AttemptId } from '../../shared/contracts/attempt-report.js';
import type { Outage } from '../../shared/runtime/errors.js';
import { outlastOutage, pause, unlessAborted } from '../../shared/runtime/waiting.js';
import { StoreRefused } from '../../shared/storage/store.js';
import type { AttemptHost } from './attempt-host.js';

const ASK_AGAIN_MS = 200;

/** Makes an attempt's writes, for as long as it takes, until one is refused. That ends the attempt. */
export class FencedWriter {
  private readonly abandoned = new AbortController();
  /** Aborts when the attempt may write nothing more. */
  readonly signal: AbortSignal = this.abandoned.signal;

  constructor(
    private readonly host: AttemptHost,
    readonly attempt: AttemptId,
  ) {}

  abandon(why: string): void {
    this.abandoned.abort(new Error(why));
  }

  async write<Fields>(
    write: () => Promise<FencedWrite<Fields>>,
    signal: AbortSignal = this.signal,
  ): Promise<Fields> {
    for (;;) {
      const reply = await outlastOutage(() => unlessAborted(write(), signal), signal);
      if (reply.status === 'done') return reply as Fields;
      if (reply.status === 'fenced') this.abandon('another attempt has taken over');
      // Redis does not know the attempt: a heartbeat gets it adopted, or refused.
      else this.host.beat();
      await pause(ASK_AGAIN_MS, signal);
    }
  }

  /**
   * Also stores the record that lets a rebuild believe the write. A rebuild that is already under way would miss
   * that record, so the write, which is safe to repeat, is then made again.
   */
  async writeAndRecord(
    write: () => Promise<WrittenJob>,
    signal: AbortSignal = this.signal,
    { onWritten, onOutage }: { onWritten?: () => unknown; onOutage?: (outage: Outage) => void } = {},
  ): Promise<void> {
    const { job } = await this.write(write, signal);
    onWritten?.();
    try {
      await outlastOutage(() => unlessAborted(recordSnapshot(this.host, job), signal), signal, onOutage);
    } catch (error) {
      // Redis has it, and the sweep keeps trying to record it.
      if (!(error instanceof StoreRefused)) throw error;
    }
    await this.write(write, signal);
  }
}
