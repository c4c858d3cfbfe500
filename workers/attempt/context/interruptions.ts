// Shares of BATON_DRAIN_SECONDS by which the script is gone, uploads are given up, and the worker signs off.
export const DRAIN = { script: 0.7, uploads: 0.9, attempts: 0.95, leaving: 0.98 };

/** The ways in which an attempt can be told to end early. Each happens at most once. */
export class Interruptions {
  isStopped = false;
  isHandingOff = false;
  private scriptDeadline = Number.POSITIVE_INFINITY;
  private readonly timeUp = new AbortController();
  private onStop: ((why: string) => void) | undefined;
  private onHandOff: ((deadline: number) => void) | undefined;

  /** The job was cancelled or timed out, and the value says which. A drain is never a stop, but a hand-off. */
  readonly stopped = new Promise<string>((resolve) => {
    this.onStop = resolve;
  });
  /** The worker is draining or paused. Gives the time, on `performance.now()`, by which the script must be gone. */
  readonly handOffBy = new Promise<number>((resolve) => {
    this.onHandOff = resolve;
  });
  /** The time for handing off is up, so nothing more is uploaded. */
  readonly outOfTime: AbortSignal = this.timeUp.signal;

  stop(why: string): void {
    this.isStopped = true;
    this.onStop?.(why);
  }

  handOff(deadline: number): void {
    this.isHandingOff = true;
    this.scriptDeadline = Math.min(this.scriptDeadline, deadline);
    this.onHandOff?.(deadline);
  }

  /** Infinite unless the job is being handed off. */
  msLeftForUploads(drainMs: number): number {
    return this.scriptDeadline + drainMs * (DRAIN.uploads - DRAIN.script) - performance.now();
  }

  runOutOfTime(): void {
    this.timeUp.abort(new Error('the drain ran out of time'));
  }
}
