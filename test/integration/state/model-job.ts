import { hasEnded } from '../../../shared/contracts/states.js';

/** Every transition that a model job has made, as "FROM TO". */
export const taken = new Set<string>();

/** What a job should do, written without looking at how Redis does it. */
export class ModelJob {
  state = 'QUEUED';
  epoch = 0;
  losses = 0;
  holder; // the attempt that may write
  returnable; // a lost attempt that may still come back
  recorded; // its outcome, until that is settled
  checkpoint = null;
  log: string[] = [];
  rejectedBy = new Set();
  unreviewedBy = new Set();

  constructor(
    readonly id: string,
    public awaiting: boolean,
    readonly maxLosses: number,
  ) {}

  move(state) {
    if (state !== this.state) taken.add(`${this.state} ${state}`);
    this.state = state;
  }

  settle() {
    if (!this.recorded) return false;
    this.move({ completed: 'COMPLETED', failed: 'FAILED', drained: 'QUEUED' }[this.recorded]);
    this.recorded = this.holder = undefined;
    return true;
  }

  stop(state) {
    this.move(state);
    this.returnable = undefined;
    if (!this.holder?.claimed) this.holder = undefined;
  }

  lose() {
    if (!this.holder || this.settle()) return;
    const lost = this.holder;
    this.holder = undefined;
    if (hasEnded(this.state)) return;
    this.move(++this.losses > this.maxLosses ? 'FAILED' : 'QUEUED');
    if (this.state === 'QUEUED') this.returnable = lost;
  }

  mayWrite(attempt) {
    return this.holder === attempt && !this.recorded;
  }
}
