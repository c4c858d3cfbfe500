import type { Fenced, Task } from '../../../shared/protocol/task.js';
import type { Outage } from '../../../shared/runtime/errors.js';
import { outlastOutage, pause, unlessAborted } from '../../../shared/runtime/waiting.js';
import type { AttemptHost } from './attempt-host.js';

const ASK_AGAIN_MS = 200;

/** Makes a claimed attempt's calls, for as long as it takes, until one is fenced. That ends the attempt. */
export class FencedCalls {
  /** Aborts when the attempt may write nothing more. */
  readonly signal: AbortSignal;

  constructor(
    private readonly host: Pick<AttemptHost, 'beat'>,
    readonly task: Task,
    private readonly abandoned: AbortController,
  ) {
    this.signal = abandoned.signal;
  }

  async make<Fields>(
    call: (task: Task, signal: AbortSignal) => Promise<Fenced<Fields>>,
    signal: AbortSignal = this.signal,
    onOutage?: (outage: Outage) => void,
  ): Promise<Fields> {
    for (;;) {
      const reply = await outlastOutage(
        () => unlessAborted(call(this.task, signal), signal),
        signal,
        onOutage,
      );
      if (reply.status === 'done') return reply as Fields;
      if (reply.status === 'fenced') this.abandoned.abort(new Error('another attempt has taken over'));
      // Redis does not know the attempt: a heartbeat gets it adopted, or refused.
      else this.host.beat();
      await pause(ASK_AGAIN_MS, signal);
    }
  }
}
