import { SETTLE_MS } from './detect/save-rhythm.js';
import type { CheckpointerOptions } from './options.js';
import { preloadZipWriter } from './pack/zip.js';
import type { Problems } from './problems.js';

/** After this long, a file that holds checkpoints up without growing is named on the job. */
const STUCK_MS = 10_000;
const PROGRESS_PACE_MS = 5000;
const RETRY_UPLOAD_MS = 10_000;

export const NOT_COMMITTED = 'the output has changed, but the script has not created BATON_COMMIT_FILE';

/** What has changed since the last capture. */
export interface Stakes {
  hasSave: boolean;
  mayHoldState: boolean;
}

/** When the next capture is due, and when its delay is worth showing. Times are on `performance.now()`. */
export class Pacing {
  readonly intervalMs: number;
  /** No capture is due before this time. The longer the last upload took, the later it is. */
  restsUntil = 0;
  private capturedAt = performance.now();
  private delayedSince: number | undefined;

  constructor(
    private readonly spec: CheckpointerOptions['spec'],
    private readonly problems: Problems,
  ) {
    this.intervalMs = spec.checkpoint_interval_seconds * 1000;
  }

  dueAt({ hasSave, mayHoldState }: Stakes): number {
    const { intervalMs } = this;
    const ofAuto = hasSave ? 0 : mayHoldState ? PROGRESS_PACE_MS : intervalMs;
    const paceMs = this.spec.checkpoint_mode === 'auto' ? Math.min(ofAuto, intervalMs) : intervalMs;
    return Math.max(this.restsUntil, this.capturedAt + paceMs);
  }

  noteCapture(): void {
    this.capturedAt = performance.now();
    this.noteNoDelay();
  }

  noteUpload(costMs: number): void {
    this.restsUntil = performance.now() + Math.min(4 * costMs, this.intervalMs);
  }

  noteFailedUpload(): void {
    this.restsUntil = performance.now() + Math.min(RETRY_UPLOAD_MS, this.intervalMs);
  }

  noteDelay(why: string, stuckMs = 0): void {
    if (this.delayedSince === undefined) preloadZipWriter();
    this.delayedSince ??= performance.now();
    const isOverdue = performance.now() - this.delayedSince >= Math.max(this.intervalMs, 2 * SETTLE_MS);
    if (isOverdue || stuckMs >= STUCK_MS) this.problems.set('capture', why);
  }

  noteNoDelay({ isEmpty = false } = {}): void {
    const isOverdue = isEmpty && performance.now() - this.capturedAt >= this.intervalMs;
    this.delayedSince = undefined;
    this.problems.set('capture', isOverdue ? 'the output folder is empty' : null, { quietly: true });
  }
}
