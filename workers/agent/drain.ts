import type { Settings } from '../../shared/config/settings.js';
import { Doorbell } from '../../shared/runtime/waiting.js';
import {
  type DrainCause,
  type DrainPlan,
  drainWithin,
  type HandOffNeeds,
  soonerOf,
  usualDrain,
} from '../leaving/drain-plan.js';

/** The clock of a worker's drain. */
export class Drain {
  plan: DrainPlan;
  cause: DrainCause | undefined;
  private readonly replanned = new Doorbell();
  private readonly stages = {
    uploads: new AbortController(),
    attempts: new AbortController(),
    leaving: new AbortController(),
  };

  constructor(
    private readonly settings: Pick<Settings, 'drainMs'>,
    cause: DrainCause | undefined,
    needs: HandOffNeeds,
  ) {
    this.cause = cause;
    this.plan = this.planFor(cause, needs);
  }

  /** Aborts when that stage's time is up. */
  endOf(stage: keyof Drain['stages']): AbortSignal {
    return this.stages[stage].signal;
  }

  /**
   * Takes in a further cause, but only one that says when the machine is gone. The SIGTERM of its shutdown does not,
   * and would cut short a save for which there is time.
   */
  note(cause: DrainCause | undefined, needs: HandOffNeeds): void {
    if (cause?.withinMs === undefined) return;
    const plan = this.planFor(cause, needs);
    if (plan.leaving >= this.plan.leaving) return;
    [this.cause, this.plan] = [cause, soonerOf(this.plan, plan)];
    this.replanned.ring();
  }

  /** Ends each stage at its time, until the signal aborts. */
  async keepTime(signal: AbortSignal): Promise<void> {
    for (const stage of ['uploads', 'attempts', 'leaving'] as const) {
      while (!signal.aborted && performance.now() < this.plan[stage])
        await this.replanned.wait(this.plan[stage] - performance.now(), signal);
      this.stages[stage].abort(new Error('the drain ran out of time'));
    }
  }

  private planFor(cause: DrainCause | undefined, needs: HandOffNeeds): DrainPlan {
    const [now, { drainMs }] = [performance.now(), this.settings];
    return cause?.withinMs === undefined
      ? usualDrain(now, drainMs)
      : drainWithin(now, cause.withinMs, drainMs, needs);
  }
}
