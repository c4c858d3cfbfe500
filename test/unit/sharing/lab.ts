import { planDispatch } from '../../../functions/scheduling/plan.js';
import { planRooms } from '../../../functions/scheduling/preemption.js';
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
  now = 0;
  private submitted = 0;

  constructor(
    profiles,
    readonly limits = {},
    private readonly settings = {},
  ) {
    this.workers = profiles.map((profile, n) => ({ worker_id: `w${n}`, profile, reserved_for: undefined }));
  }

  submit(owner: string, gpus = 1, { priority = 0, ram_gb = 0 } = {}) {
    const order = this.submitted++;
    const needs = { owner, gpus, vram_gb: 0, ram_gb, disk_gb: 0, labels: {}, paths: [] };
    const job = { job_id: `${owner}${order}`, owner, gpus, needs, order, priority, epoch: 0 };
    this.waiting.push(Object.assign(job, { queuedAt: this.now, fruitless: 0 }));
    return job;
  }

  useOf(owner: string) {
    const own = this.running.filter((job) => job.owner === owner);
    return { jobs: own.length, gpus: own.reduce((sum, job) => sum + job.gpus, 0) };
  }

  on(worker) {
    return this.running.filter((job) => job.worker_id === worker.worker_id);
  }

  /** Returns the jobs that it started, and the rooms that it wants. */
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
      taken: this.on(worker).map((job) => job.slot),
    }));
    const available = workers.filter(({ taken, profile }) => taken.length < profile.slots);
    const queues = this.queues();

    const { reservations } = planDispatch(queues, available, policy);
    const rooms = planRooms(queues, { workers, running: this.running, reservations }, policy);
    const plan = planDispatch(queues, available, policy, rooms);
    for (const job of this.running) job.is_asked = rooms.some(({ victims }) => victims.includes(job));
    for (const worker of this.workers)
      worker.reserved_for = plan.reservations.find((each) => each.worker_id === worker.worker_id)?.job_id;
    for (const {
      job,
      members: [{ worker, slot }],
    } of plan.placements) {
      this.waiting.splice(this.waiting.indexOf(job), 1);
      const fresh = { ran_ms: 0, unsaved_ms: 0, has_saved: false, is_asked: false };
      this.running.push(Object.assign(job, fresh, { worker_id: worker.worker_id, slot }));
    }
    return { started: plan.placements.map(({ job }) => job), rooms };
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
