import { planDispatch } from '../../../functions/scheduling/plan.js';
import { planRooms } from '../../../functions/scheduling/preemption.js';
import { apartBy } from '../../../functions/scheduling/teams.js';
import { gpusOf, profileWith } from '../../support/simulated-worker.js';

const STEP_MS = 60_000;

export const machine = (gpus: number, changes = {}) =>
  profileWith({
    gpus: gpusOf(...Array(gpus).fill(24)),
    slots: Math.max(1, gpus),
    abilities: ['hand_off'],
    ...changes,
  });

/** The policy over simulated time. Jobs end, and leave when asked, only when the test says so. */
export class Lab {
  readonly workers;
  readonly waiting = [];
  readonly running = [];
  readonly recentMs = {};
  /** Pairs of workers' ids. */
  unreachable = [];
  now = 0;
  private submitted = 0;

  constructor(
    profiles,
    readonly limits = {},
    readonly settings = {},
  ) {
    this.workers = profiles.map((profile, n) => ({ worker_id: `w${n}`, profile, reserved_for: undefined }));
  }

  submit(
    owner: string,
    gpus = 1,
    { priority = 0, ram_gb = 0, nodes = 1, min_nodes = nodes, allow_guests = false } = {},
  ) {
    const order = this.submitted++;
    const each = { gpus, vram_gb: 0, ram_gb, disk_gb: 0, labels: {}, paths: [] };
    const needs = { owner, ...each, allow_guests, nodes, min_nodes };
    const job = { job_id: `${owner}${order}`, owner, gpus, needs, order, priority, epoch: 0 };
    this.waiting.push(Object.assign(job, { queuedAt: this.now, fruitless: 0 }));
    return job;
  }

  useOf(owner: string) {
    const own = this.running.filter((job) => job.owner === owner);
    return { jobs: own.length, gpus: own.reduce((sum, job) => sum + job.gpus, 0) };
  }

  on(worker) {
    return this.running.filter((job) => job.worker_ids.includes(worker.worker_id));
  }

  slotsOf(worker) {
    return this.on(worker).map((job) => job.slots[job.worker_ids.indexOf(worker.worker_id)]);
  }

  /** Returns the jobs that it started, and the rooms and reservations that it wants. */
  dispatch() {
    const owners = new Set([...this.waiting, ...this.running].map((job) => job.owner));
    const shareOf = (owner) => ({
      ...this.useOf(owner),
      limits: this.limits[owner] ?? {},
      recent_ms: this.recentMs[owner] ?? 0,
    });
    const shares = new Map([...owners].map((owner) => [owner, shareOf(owner)]));
    const policy = {
      shares,
      isFair: true,
      reserveAfterMs: Infinity,
      preemptMs: 2 * STEP_MS,
      ...this.settings,
    };
    const workers = this.workers.map((worker) => ({
      ...worker,
      taken: this.slotsOf(worker),
    }));
    const available = workers.filter(({ taken, profile }) => taken.length < profile.slots);
    const queues = this.queues();

    const facts = {
      full: workers.filter((worker) => !available.includes(worker)),
      areApart: apartBy(this.unreachable.map((workers) => ({ workers }))),
      lastMembers: new Map(
        this.waiting
          .filter(({ needs, worker_ids }) => needs.nodes > 1 && worker_ids)
          .map((job) => [job.job_id, job.worker_ids.map((worker_id) => ({ worker_id, has_survived: true }))]),
      ),
    };

    const { reservations } = planDispatch(queues, available, policy, [], facts);
    const rooms = planRooms(queues, { workers, running: this.running, reservations }, policy, facts);
    const plan = planDispatch(queues, available, policy, rooms, facts);
    for (const job of this.running) job.is_asked = rooms.some(({ victims }) => victims.includes(job));
    for (const worker of this.workers)
      worker.reserved_for = plan.reservations.findLast((each) => each.worker_id === worker.worker_id)?.job_id;
    for (const { job, members } of plan.placements) {
      this.waiting.splice(this.waiting.indexOf(job), 1);
      const fresh = { ran_ms: 0, unsaved_ms: 0, has_saved: false, is_asked: false };
      const worker_ids = members.map(({ worker }) => worker.worker_id);
      const taken = {
        worker_ids,
        slots: members.map(({ slot }) => slot),
        gpus: job.needs.gpus * members.length,
      };
      this.running.push(Object.assign(job, fresh, taken));
    }
    return { started: plan.placements.map(({ job }) => job), rooms, reservations: plan.reservations };
  }

  end(job) {
    this.running.splice(this.running.indexOf(job), 1);
  }

  handOff(job, { saved = true } = {}) {
    this.end(job);
    this.waiting.push(Object.assign(job, { queuedAt: this.now, fruitless: saved ? 0 : job.fruitless + 1 }));
  }

  passTime() {
    this.now += STEP_MS;
    for (const job of this.running) {
      job.ran_ms += STEP_MS;
      job.unsaved_ms += STEP_MS;
      this.recentMs[job.owner] = (this.recentMs[job.owner] ?? 0) + Math.max(1, job.gpus) * STEP_MS;
    }
  }

  private queues() {
    const byNeeds = new Map();
    for (const job of this.waiting.toSorted((a, b) => b.priority - a.priority || a.order - b.order)) {
      const name = JSON.stringify(job.needs);
      if (!byNeeds.has(name))
        byNeeds.set(name, { name, needs: job.needs, rejected_by: [], length: 0, jobs: [] });
      const queue = byNeeds.get(name);
      queue.length = queue.jobs.push(Object.assign(job, { waited_ms: this.now - job.queuedAt }));
    }
    return [...byNeeds.values()];
  }
}

export const sum = (jobs, of) => jobs.reduce((total, job) => total + of(job), 0);
export const subsetsOf = (all) =>
  all.reduce((found, one) => found.flatMap((each) => [each, [...each, one]]), [[]]);
export const guaranteeOf = (lab, owner) => lab.limits[owner]?.guaranteed_gpus ?? 0;

/** Whether none of them could come back, at the size that it has, within a guarantee. */
export function areBorrowers(lab, victims) {
  return victims.every(({ owner, gpus }) => {
    const left = lab.useOf(owner).gpus - sum(victims, (job) => (job.owner === owner ? job.gpus : 0));
    return gpus === 0 || left + gpus > guaranteeOf(lab, owner);
  });
}

/** Plays a history, in which a number ends a job or lets one that was asked leave. */
export function play(lab, events, afterDispatch = (_outcome) => {}) {
  for (const event of events) {
    if (typeof event !== 'number') lab.submit(event.owner, event.gpus, event);
    else if (lab.running.length > 0) {
      const job = lab.running[event % lab.running.length];
      if (job.is_asked) lab.handOff(job);
      else lab.end(job);
    }
    afterDispatch(lab.dispatch());
    lab.passTime();
  }
}

/** Lets every job that is asked leave, one at a time. Returns how many did. */
export function settle(lab) {
  for (let left = 0; left < 100; left++) {
    while (lab.dispatch().started.length > 0);
    const asked = lab.running.find((job) => job.is_asked);
    if (!asked) return left;
    lab.handOff(asked);
  }
  throw new Error('Jobs pre-empt each other without end');
}
