import { messageOf } from '../../shared/runtime/errors.js';
import { Doorbell } from '../../shared/runtime/waiting.js';
import type { AttemptHost } from '../attempt/host/attempt-host.js';

const WHILE_WELL_MS = 5000;
const WHILE_SET_ASIDE_MS = 1000;
const LONGEST_REST_MS = 300_000;

/** Whether this worker is fit to take jobs. */
export class SelfCheck {
  /** Why it has set itself aside. */
  problem: string | null = null;
  private readonly bell = new Doorbell();
  private restMs = WHILE_SET_ASIDE_MS;
  private restUntil = 0;
  private storeFailure: { since: number; why: string } | undefined;

  constructor(
    private readonly worker: Pick<AttemptHost, 'runtime' | 'storeAccess' | 'pass' | 'log'>,
    private readonly onChange: () => void,
  ) {}

  /** A job found a fault. If the check cannot see it, ever longer rests keep the worker from spoiling job after job. */
  report(problem: string): void {
    const now = performance.now();
    const soonAgain = now < this.restUntil + this.restMs + WHILE_WELL_MS;
    if (!this.problem)
      this.restMs = soonAgain ? Math.min(this.restMs * 2, LONGEST_REST_MS) : WHILE_SET_ASIDE_MS;
    this.restUntil = now + this.restMs;
    this.update(problem);
    this.bell.ring();
  }

  /** Why the store cannot be used, if every check for at least this long has said so. */
  storeFailingFor(ms: number): string | undefined {
    const failure = this.storeFailure;
    return failure && performance.now() - failure.since >= ms ? failure.why : undefined;
  }

  /**
   * Checks the store, and if `thoroughly` the machine too. That starts a process, so a healthy worker skips it, and
   * lets its jobs find a fault.
   */
  async check(thoroughly: boolean): Promise<void> {
    const [ofNode, ofStore] = await Promise.all([
      thoroughly ? this.worker.runtime.check() : null,
      this.worker.storeAccess.check(this.worker.pass).then(() => null, messageOf),
    ]);
    const since = this.storeFailure?.since ?? performance.now();
    this.storeFailure = ofStore ? { since, why: ofStore } : undefined;
    const problem = ofNode ?? ofStore;
    if (problem || (thoroughly && performance.now() >= this.restUntil)) this.update(problem);
  }

  async keepChecking(slowdown: () => number, signal: AbortSignal): Promise<void> {
    for (;;) {
      await this.bell.wait((this.problem ? WHILE_SET_ASIDE_MS : WHILE_WELL_MS) * slowdown(), signal);
      if (signal.aborted) return;
      await this.check(this.problem !== null);
    }
  }

  private update(problem: string | null): void {
    if (problem === this.problem) return;
    if (!problem) this.worker.log.info('this worker passes its check again');
    else if (!this.problem)
      this.worker.log.warn({ cause: problem }, 'this worker takes no jobs until it passes its check');
    this.problem = problem;
    this.onChange();
  }
}
