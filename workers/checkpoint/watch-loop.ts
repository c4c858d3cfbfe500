import { messageOf } from '../../shared/runtime/errors.js';
import { Doorbell } from '../../shared/runtime/waiting.js';
import type { CaptureParts } from './capture-parts.js';
import { IDLE_POLL_MS } from './polling.js';

const RETRY_MS = 5000;

/** What one look at the output showed. */
export interface Look {
  startedAt: number;
  saving: boolean;
  /** When the save that has just reached the spool was written. */
  spooledSaveOf?: number;
}

/** Looks at the output again and again, for as long as the script runs. */
export abstract class WatchLoop {
  readonly listeners = new Set<(look: Look) => void>();
  readonly doorbell = new Doorbell();
  /** The job is about to move, so the mode's pacing does not apply. */
  eager = false;
  /** The commit file is left in place, so that the script waits: any further step would be trained twice. */
  keepsScriptWaiting = false;
  hasSeenCommit = false;
  private ending = false;

  constructor(private readonly loop: Pick<CaptureParts, 'problems' | 'pacing'> & { signal: AbortSignal }) {}

  /** Looks at the output once, if that is due. Returns the milliseconds to wait before the next turn. */
  protected abstract turn(): Promise<number>;

  async run(): Promise<void> {
    const { problems, pacing, signal } = this.loop;
    let waitMs = IDLE_POLL_MS;
    for (;;) {
      await this.doorbell.wait(waitMs, signal);
      if (signal.aborted || this.ending) return;
      try {
        waitMs = await this.turn();
      } catch (error) {
        if (signal.aborted) return;
        problems.set('capture', messageOf(error));
        waitMs = Math.min(RETRY_MS, Math.max(IDLE_POLL_MS, pacing.intervalMs));
      }
    }
  }

  /** Lets a copy that is under way finish, and begins no other. */
  end(): void {
    this.ending = true;
    this.doorbell.ring();
  }

  protected tell(look: Look): void {
    for (const listener of this.listeners) listener(look);
  }

  protected delayed(startedAt: number, why: string, stuckSince = startedAt): Look {
    this.loop.pacing.noteDelay(why, startedAt - stuckSince);
    return { startedAt, saving: true };
  }
}
