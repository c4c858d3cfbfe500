import type { UploadedCheckpoint } from '../../shared/contracts/attempt-report.js';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import { pause, unlessAborted } from '../../shared/runtime/waiting.js';
import { OutputMoved } from './files/read-listed.js';
import { type LogsOrder, REFRESH_BYTES_PER_MS } from './grown-logs.js';
import type { CheckpointerOptions } from './options.js';

const LOOKS_PER_PERIOD = 5;
/** On a slow link refreshes take a tenth of the time, unless that rest would outlast the job's checkpoint interval. */
const REST_PER_MS = 9;

export interface Refresh extends Pick<UploadedCheckpoint, 'format' | 'files' | 'bytes'> {
  packBytes: number;
  manifestBytes: number;
}

/** The uploads of an attempt, on one node or on several. */
export interface RefreshTarget {
  isIdle(): boolean;
  nextCheckpointId(): string;
  areLogsDue(lastId: string | undefined): Promise<boolean>;
  /** Stores the last checkpoint again, with the logs that have grown since. */
  storeRefresh(order: LogsOrder, signal: AbortSignal): Promise<Refresh>;
}

/**
 * Keeps the stored logs fresh between saves. A refresh begins only while no checkpoint is on its way, and none waits for it:
 * the next has a higher number, so the control plane ignores a refresh whose commit comes after that one's.
 */
export class LogRefresher {
  private lastId: string | undefined;
  private dueAt = 0;
  private current = new AbortController();
  private hasSaidWhy = false;

  constructor(
    private readonly options: CheckpointerOptions,
    private readonly target: RefreshTarget,
  ) {}

  /** Call it when the upload of any other checkpoint begins. */
  giveWay(): void {
    this.current.abort();
    this.lastId = undefined;
    this.dueAt = performance.now() + this.options.settings.logRefreshMs;
  }

  /** Resolves when the signal has aborted, and no commit is under way. */
  async run(ending: AbortSignal): Promise<void> {
    const periodMs = this.options.settings.logRefreshMs;
    if (periodMs === 0) return;
    this.dueAt = performance.now() + periodMs;
    for (;;) {
      await pause(Math.max(periodMs / LOOKS_PER_PERIOD, this.dueAt - performance.now()), ending);
      if (ending.aborted) return;
      if (performance.now() + 1 < this.dueAt || !this.target.isIdle()) continue;
      this.current = new AbortController();
      const startedAt = performance.now();
      const signal = AbortSignal.any([ending, this.current.signal]);
      const restMs = await this.refresh(signal).catch((error) => this.noteFailure(error, signal));
      if (restMs !== undefined)
        this.dueAt = Math.max(this.dueAt, startedAt + periodMs, performance.now() + restMs);
    }
  }

  /** Gives how long to wait before the next refresh, or undefined if there was nothing to do. */
  private async refresh(signal: AbortSignal): Promise<number | undefined> {
    const { target, lastId } = this;
    const areDue = await unlessAborted(target.areLogsDue(lastId), signal);
    if (!areDue || signal.aborted || !target.isIdle()) return undefined;
    const startedAt = performance.now();
    const id = target.nextCheckpointId();
    const storing = target.storeRefresh({ checkpointId: id, lastId }, signal);
    const { packBytes, manifestBytes, ...stored } = await unlessAborted(storing, signal);
    const duration_ms = Math.round(performance.now() - startedAt);
    const sizes = { ...stored, uploaded_bytes: packBytes + manifestBytes, duration_ms };
    const checkpoint = { id, ...sizes, resumable: false, refresh: true, new_save: false, warnings: [] };
    await this.options.commit(checkpoint, () => {});
    if (!signal.aborted) this.lastId = id;
    const intervalMs = this.options.spec.checkpoint_interval_seconds * 1000;
    return Math.max(Math.min(REST_PER_MS * duration_ms, intervalMs), manifestBytes / REFRESH_BYTES_PER_MS);
  }

  /** No save is at stake, so the next refresh is retry enough, and the job shows no problem. */
  private noteFailure(error: unknown, signal: AbortSignal): number {
    const isPassing = signal.aborted || error instanceof Outage || error instanceof OutputMoved;
    if (!isPassing && !this.hasSaidWhy) {
      this.hasSaidWhy = true;
      this.options.log(`The log files could not be stored between saves: ${messageOf(error)}`);
    }
    return this.options.settings.logRefreshMs;
  }
}
