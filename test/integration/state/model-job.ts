import { readFileSync } from 'node:fs';
import { hasEnded } from '../../../shared/contracts/states.js';

const manual = readFileSync(new URL('../../../docs/architecture.md', import.meta.url), 'utf8');
/** The transitions in the manual's diagram. */
export const DRAWN = new Set(
  [...manual.matchAll(/^ +([A-Z_]+) --> ([A-Z_]+)/gm)].map(([, from, to]) => `${from} ${to}`),
);

/** Every transition that a model job has made, as "FROM TO". */
export const taken = new Set<string>();

/** How many members each attempt had, and its outcome. */
export const endings = new Set<string>();

/** The numbers of nodes that a job may ask for. */
export const SIZES = [[1], [1], [2], [1, 2], [2, 3]];
export const OUTCOMES = {
  completed: { kind: 'completed' },
  failed: { kind: 'failed', error: 'boom', error_code: 'script_failed' },
  drained: { kind: 'drained', reason: 'drained' },
  lost: { kind: 'released', reason: 'a link broke', error_code: 'worker_lost', rank: 1 },
};

/** An attempt, whose members each have a simulated worker. A worker's `slots` are the fences that it has booked. */
export class ModelAttempt {
  readonly members;
  checkpoints = 0;
  reportedBy;

  constructor(
    readonly id,
    readonly job: ModelJob,
    workers,
  ) {
    this.members = workers.map((worker, rank) => {
      worker.slots.add(id.fence);
      const awaitsReview = worker.profile.require_approval;
      return { attempt: this, id: { ...id, rank }, worker, awaitsReview, claimed: false, lines: 0 };
    });
  }

  get awaitingReview() {
    return this.members.filter(({ awaitsReview }) => awaitsReview);
  }

  memberOn(worker) {
    return this.members.find((member) => member.worker === worker);
  }

  freeSlots() {
    for (const { worker } of this.members) worker.slots.delete(this.id.fence);
  }
}

/** What a job should do, written without looking at how Redis does it. */
export class ModelJob {
  state = 'QUEUED';
  epoch = 0;
  losses = 0;
  holder: ModelAttempt | undefined; // the attempt that may write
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
    readonly sizes: number[],
  ) {}

  move(state) {
    if (state !== this.state) taken.add(`${this.state} ${state}`);
    this.state = state;
  }

  start(attempt: ModelAttempt) {
    this.epoch++;
    [this.holder, this.returnable] = [attempt, undefined];
    this.move(attempt.awaitingReview.length > 0 ? 'PENDING_REVIEW' : 'RUNNING');
  }

  settle() {
    const { recorded } = this;
    if (!recorded) return false;
    if (recorded === 'lost') this.countLoss();
    else this.move({ completed: 'COMPLETED', failed: 'FAILED', drained: 'QUEUED' }[recorded]);
    this.recorded = this.holder = undefined;
    return true;
  }

  stop(state) {
    this.move(state);
    this.returnable = undefined;
    if (this.holder?.members.some(({ claimed }) => !claimed)) this.release();
  }

  lose() {
    if (!this.holder || this.settle()) return;
    const lost = this.release();
    if (hasEnded(this.state)) return;
    this.countLoss();
    if (this.state === 'QUEUED' && lost.members.length === 1) this.returnable = lost;
  }

  reject(members) {
    for (const { worker } of members) this.rejectedBy.add(worker.id);
    this.release();
    this.move('QUEUED');
  }

  mayWrite(attempt) {
    return this.holder === attempt && !this.recorded;
  }

  private countLoss() {
    this.move(++this.losses > this.maxLosses ? 'FAILED' : 'QUEUED');
  }

  private release() {
    const { holder } = this;
    holder.freeSlots();
    this.holder = undefined;
    return holder;
  }
}
