import { HANDED_OFF, UNAVAILABLE } from '../../shared/contracts/states.js';
import type { Attempt } from '../attempt/attempt.js';
import type { HandOffRequest } from '../attempt/context/hand-off.js';
import { DRAIN } from '../attempt/context/interruptions.js';
import type { AttemptHost } from '../attempt/host/attempt-host.js';
import { isOutsideUse } from '../hardware/outside-use.js';
import type { DrainPlan } from '../leaving/drain-plan.js';

/** The hand-offs that a worker decides on by itself: for its mode, for `--available-when`, and for a GPU's owner. */
export class OwnHandOffs {
  private ofMode: HandOffRequest | undefined;

  constructor(private readonly worker: Pick<AttemptHost, 'settings' | 'runtime'>) {}

  /** For a drain or a pause. Without a plan, that hand-off is called off. */
  noteMode(plan: DrainPlan | undefined, reason?: string): void {
    this.ofMode = plan && {
      reason: reason ?? HANDED_OFF,
      announcement: reason ? undefined : 'This worker is handing its jobs off',
      scriptBy: plan.script,
      uploadsBy: plan.uploads,
    };
  }

  /** Asks for those that apply to an attempt now, and calls the others off. */
  applyTo(attempt: Attempt, unavailability: string | null): void {
    const { handOff } = attempt.interruptions;
    handOff.set('mode', this.ofMode);
    handOff.set('unavailable', unavailability ? this.requestOfUnavailable(unavailability) : undefined);
    const taken = this.worker.runtime
      .hardware()
      .gpus.find(({ index, skipped }) => attempt.slotInUse?.gpus.includes(index) && isOutsideUse(skipped));
    handOff.set('gpu', taken && this.request(`its GPU ${taken.index} is ${taken.skipped}`));
  }

  private requestOfUnavailable(why: string): HandOffRequest {
    return this.request(`its worker is ${why.startsWith(UNAVAILABLE) ? why : `${UNAVAILABLE}: ${why}`}`);
  }

  private request(reason: string): HandOffRequest {
    return { reason, scriptBy: performance.now() + this.worker.settings.drainMs * DRAIN.script };
  }
}
