import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import type { Member } from '../../../shared/contracts/members.js';
import { unlessAborted } from '../../../shared/runtime/waiting.js';
import type { NodePlace } from '../../nodes/launcher-variables.js';
import type { AttemptContext } from '../context/attempt-context.js';
import { Membership } from './membership.js';

/** A member other than rank 0. It does as rank 0 asks, and leaves the outcome to it. */
export class Follower extends Membership {
  constructor(context: AttemptContext, members: Member[]) {
    super(context, members);
    this.crew.onLoss = (rank, cause) => {
      this.endForPeer(`${this.crew.nameOf(rank)} is lost: ${cause}`);
      this.noteAllEnded(false);
      this.mayCloseLog.resolve();
      this.recorded.resolve(undefined);
    };
  }

  async meet(signal: AbortSignal): Promise<NodePlace> {
    await this.crew.join(signal);
    return unlessAborted(this.place.promise, signal);
  }

  async conclude(outcome: AttemptOutcome): Promise<AttemptOutcome> {
    this.report(outcome);
    if (this.crew.hasMet) await unlessAborted(this.mayCloseLog.promise, this.context.calls.signal);
    return outcome;
  }

  async finish(outcome: AttemptOutcome, record: () => Promise<void>): Promise<AttemptOutcome['kind']> {
    const { signal } = this.context.calls;
    this.awaitsRecord = true;
    if (!this.crew.hasMet) return record().then(() => outcome.kind);
    this.logClosed.resolve();
    const recorded = await unlessAborted(this.recorded.promise, signal);
    this.awaitsRecord = false;
    // Without rank 0, this member keeps its lease, so that it is rank 0's that runs out.
    return recorded ?? unlessAborted(new Promise<never>(() => {}), signal);
  }
}
