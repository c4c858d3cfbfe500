import assert from 'node:assert/strict';
import { decide } from '../../../functions/pools/decide.js';
import { profileOfOffer } from '../../../functions/pools/offer.js';
import {
  afterFailedStop,
  afterList,
  afterStart,
  beforeStart,
  beginEra,
  forgetMachine,
} from '../../../functions/pools/outcomes.js';
import { planDispatch } from '../../../functions/scheduling/plan.js';
import { NO_POOLS } from '../../../functions/state/pools/pools-state.js';

export const STEP_MS = 5000;
const LIST_EVERY_MS = 30_000;
const FOREIGN = 'of-another-cluster';

export function poolWith(name: string, { gpus = 1, ...changes } = {}) {
  const offers = {
    gpus,
    vram_gb: 24,
    ram_gb: 64,
    disk_gb: null,
    slots: Math.max(1, gpus),
    labels: {},
    mounts: [],
  };
  const times = { idleMs: 60_000, commandTimeoutMs: 20_000, joinTimeoutMs: 120_000, lostMs: 90_000 };
  return { name, offers, min: 0, max: 4, ...times, ...changes };
}

/**
 * Pools, a cloud and dispatch over simulated time. It keeps its own books, and asserts what must always hold.
 * A command ends one step after it was decided on.
 */
export class World {
  now = 1_000_000;
  state = structuredClone(NO_POOLS);
  /** The machines that really exist, and the launches that the store has, by id. */
  readonly cloud = new Map();
  readonly stored = new Map();
  readonly workers = new Map();
  readonly signedOff = new Set<string>();
  readonly waiting = [];
  readonly done = [];
  readonly started = [];
  readonly stopped = [];
  readonly shares = new Map();
  /** What befalls the next launches: fails, fails_late, never_joins, or a time to boot in steps. */
  fates = [];
  failing = { list: false, stop: false };
  private running = [];
  private commands = [];
  private gathering = [];
  private heardSince = 0;
  private listFailed = new Set();
  private serial = 0;

  constructor(readonly pools) {}

  addDesktop(gpus: number) {
    const profile = { ...profileOfOffer('', poolWith('', { gpus }).offers), pool: null };
    this.join(`desktop${this.serial++}`, profile);
  }

  submit({ gpus = 1, nodes = 1, min_nodes = nodes, steps = 1, owner = 'a', ...more } = {}) {
    const needs = {
      owner,
      gpus,
      vram_gb: 0,
      ram_gb: 0,
      disk_gb: 0,
      labels: {},
      paths: [],
      nodes,
      min_nodes,
      ...more,
    };
    const order = this.serial++;
    const job = { job_id: `job${order}`, order, priority: 0, epoch: 0, needs, steps, queuedAt: this.now };
    this.waiting.push(job);
    return job;
  }

  machinesOf(pool: string) {
    return [...this.cloud.values()].filter((machine) => machine.pool === pool);
  }

  /** The control plane dies. Its commands take effect or not, and nobody records how they ended. */
  crash(takeEffect: boolean) {
    for (const { effect } of this.commands.splice(0)) if (takeEffect) effect();
  }

  loseRedis() {
    this.crash(true);
    this.state = structuredClone(NO_POOLS);
    this.heardSince = this.now;
    this.listFailed.clear();
    beginEra(this.state, `${this.now}`, [...this.stored.values()], this.now);
  }

  /** Its worker goes silent. Unless it `lingers`, the machine is gone too. */
  kill(id: string, lingers = false) {
    if (!lingers) this.cloud.delete(id);
    this.workers.delete(id);
    for (const job of this.running.filter(({ on }) => on.includes(id))) {
      this.release(job);
      this.waiting.push(Object.assign(job, { queuedAt: this.now }));
    }
  }

  run(steps: number) {
    for (let step = 0; step < steps; step++) this.step();
  }

  private step() {
    this.now += STEP_MS;
    for (const { effect, record } of this.commands.splice(0)) record(effect());
    for (const machine of this.cloud.values()) if (machine.joinsAt <= this.now) this.boot(machine);
    for (const job of this.running.filter(({ endsAt }) => endsAt <= this.now)) {
      this.release(job);
      this.done.push(job);
    }
    this.dispatch();
    this.sweep();
    for (const { name, max } of this.pools)
      assert(this.machinesOf(name).length <= max, `${name} is above its max`);
  }

  private join(worker_id, profile) {
    const joined = { worker_id, mode: 'active', taken: [], usedAt: this.now };
    this.workers.set(worker_id, { ...joined, profile: { ...profile, address: '10.0.0.1' } });
  }

  private boot(machine) {
    machine.joinsAt = Infinity;
    const { id, pool } = machine;
    if (!this.stored.has(id) || this.state.machines.find((each) => each.worker_id === id)?.retired_at) return;
    this.stored.get(id).hasJoined = true;
    const { offers, reallyHas } = this.pools.find(({ name }) => name === pool);
    this.join(id, profileOfOffer(pool, { ...offers, ...reallyHas }));
  }

  private release(job) {
    this.running = this.running.filter((each) => each !== job);
    for (const worker of job.on.flatMap((id) => this.workers.get(id) ?? [])) {
      worker.taken = worker.taken.filter(({ job_id }) => job_id !== job.job_id);
      worker.usedAt = this.now;
    }
  }

  private queues() {
    const byNeeds = new Map();
    for (const job of this.waiting.toSorted((a, b) => a.order - b.order)) {
      const name = JSON.stringify(job.needs);
      byNeeds.set(name, [...(byNeeds.get(name) ?? []), { ...job, waited_ms: this.now - job.queuedAt }]);
    }
    return [...byNeeds].map(([name, jobs]) => ({
      name,
      needs: jobs[0].needs,
      rejected_by: [],
      length: jobs.length,
      jobs,
    }));
  }

  private sharing() {
    const useOf = (owner) => {
      const own = this.running.filter(({ needs }) => needs.owner === owner);
      return { jobs: own.length, gpus: own.reduce((sum, { needs, on }) => sum + needs.gpus * on.length, 0) };
    };
    const shares = [...this.shares].map(([owner, limits]) => [
      owner,
      { limits, recent_ms: 0, ...useOf(owner) },
    ]);
    return { shares: new Map(shares), isFair: false };
  }

  private dispatch() {
    const active = [...this.workers.values()].filter(({ mode }) => mode === 'active');
    const free = active.filter(({ taken, profile }) => taken.length < profile.slots);
    const full = active.filter((worker) => !free.includes(worker));
    const facts = { full, areApart: () => false, lastMembers: new Map(), gathering: this.gathering };
    const plan = planDispatch(this.queues(), free, { ...this.sharing(), reserveAfterMs: 30_000 }, [], facts);
    for (const worker of active)
      worker.reserved_for = plan.reservations.find(({ worker_id }) => worker_id === worker.worker_id)?.job_id;
    for (const {
      job: { job_id },
      members,
    } of plan.placements) {
      const [job] = this.waiting.splice(
        this.waiting.findIndex((each) => each.job_id === job_id),
        1,
      );
      const on = members.map(({ worker }) => worker.worker_id);
      assert.equal(new Set(members.map(({ worker }) => worker.profile.pool)).size, 1, 'a job spans pools');
      for (const { worker, slot } of members) {
        this.workers.get(worker.worker_id).taken.push(slot);
        this.workers.get(worker.worker_id).assigned_at = this.now;
      }
      this.running.push(Object.assign(job, { on, endsAt: this.now + job.steps * STEP_MS }));
    }
  }

  private sweep() {
    const { now, heardSince, workers, signedOff } = this;
    const demand = { queues: this.queues(), sharing: this.sharing(), areApart: () => false };
    const nextId = (pool) => `${pool}-${this.serial++}`;
    const facts = {
      now,
      heardSince,
      listEveryMs: LIST_EVERY_MS,
      workers,
      signedOff,
      tended: [],
      nextId,
      ...demand,
    };
    const { state, start, stop, list, gathering } = decide(this.pools, this.state, facts);
    Object.assign(this, { state, gathering });
    for (const machine of state.machines)
      if (machine.retired_at && workers.has(machine.worker_id)) this.retire(machine);
    for (const machine of start) this.start(machine);
    for (const machine of stop) this.stop(machine);
    for (const pool of list) this.list(pool);
  }

  private retire({ worker_id, pool }) {
    const { taken, usedAt } = this.workers.get(worker_id);
    assert.equal(taken.length, 0, 'a busy machine was retired');
    assert(
      this.now - usedAt >= this.pools.find(({ name }) => name === pool).idleMs,
      'retired before it was idle',
    );
    this.workers.delete(worker_id);
    this.signedOff.add(worker_id);
  }

  private start({ worker_id: id, pool }) {
    assert(!this.started.some((each) => each.id === id), 'a machine was started twice');
    this.started.push({ id, pool, at: this.now });
    this.stored.set(id, { worker_id: id, pool, hasJoined: false });
    assert(beforeStart(this.state, id, this.now));
    const fate = this.fates.shift() ?? this.pools.find(({ name }) => name === pool).fate ?? 2;
    const joinsAt = typeof fate === 'number' ? this.now + fate * STEP_MS : Infinity;
    this.commands.push({
      effect: () => fate !== 'fails' && this.cloud.set(id, { id, pool, joinsAt }),
      record: () =>
        afterStart(this.state, id, this.now, /^fails/.test(fate) ? { problem: 'no capacity' } : {}),
    });
  }

  private stop({ worker_id: id, pool }) {
    assert(id !== FOREIGN && !this.listFailed.has(pool), 'stopped on no good grounds');
    this.stopped.push({ id, pool, at: this.now });
    const fails = this.failing.stop;
    this.commands.push({
      effect: () => {
        assert(!this.workers.get(id)?.taken.length, 'a busy machine was stopped');
        if (!fails) for (const books of [this.cloud, this.stored, this.workers]) books.delete(id);
      },
      record: () =>
        fails
          ? afterFailedStop(this.state, id, this.now + LIST_EVERY_MS, 'no')
          : forgetMachine(this.state, id),
    });
  }

  private list(pool) {
    const own = this.machinesOf(pool).map(({ id }) => id);
    const found = this.failing.list ? { problem: 'no' } : { ids: [...own, FOREIGN], own };
    const listing = {
      pool,
      beganAt: this.now,
      knownThen: this.state.machines.map((each) => each.worker_id),
      found,
    };
    const record = () => {
      this.listFailed[found.problem ? 'add' : 'delete'](pool);
      afterList(this.state, listing, this.now);
    };
    this.commands.push({ effect: () => {}, record });
  }
}
