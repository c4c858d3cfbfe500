/** The ways in which an attempt can be told to end early. Each happens at most once. */
export class Interruptions {
  isStopped = false;
  isHandingOff = false;
  private readonly timeUp = new AbortController();
  private onStop: ((why: string) => void) | undefined;
  private onHandOff: ((deadline: number) => void) | undefined;

  /** The control plane has ended the job. Gives what happened to it. */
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
    this.onHandOff?.(deadline);
  }

  runOutOfTime(): void {
    this.timeUp.abort(new Error('the drain ran out of time'));
  }
}
