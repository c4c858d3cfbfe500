import { CHECKPOINT_FORMAT } from '../../shared/contracts/abilities.js';
import { sha256Hex } from '../../shared/contracts/ids.js';
import { takesJobs } from '../scheduling/fit.js';
import type { MachineState, PoolState, PoolsState } from '../state/pools/pools-state.js';
import { isBackingOff } from './back-off.js';
import type { PoolDefinition } from './definition.js';
import { type Capacity, type Demand, type MachinePlan, planMachines, type Supply } from './demand.js';
import { endOfStart, latestEnd, type Sighting, type Watched, watchMachine } from './machine-watch.js';
import { profileOfOffer } from './offer.js';
import { machinesOf } from './status.js';

export interface Facts extends Sighting, Demand {
  /** The pools that some control plane has in its file. While they are being restarted, their files may differ. */
  tended: string[];
  /** The id for the next machine of a pool. */
  nextId(pool: string): string;
}

export interface Decision {
  state: PoolsState;
  /** The commands to run once `state` is saved. It already records them as begun. */
  start: MachineState[];
  stop: MachineState[];
  list: string[];
  /** Machines of pools that have left the file, whose workers are gone. Nothing can stop them. */
  disown: MachineState[];
  /** The pools whose next machines an elastic job should wait for. */
  gathering: string[];
}

/** Of one pool, so that a burst neither floods the head with processes nor runs into a cloud's rate limit. */
const COMMANDS_AT_ONCE = 16;
/** How long a pool remembers its last failure, and the hardware that its last machine had. */
const MEMORY_MS = 3_600_000;
// An idle worker signs off at once when it is retired. One that does not is stopped anyway.
const TIME_TO_SIGN_OFF_MS = 30_000;
const LONGEST_GATHERING_MS = 60_000;

function stateOf(definition: PoolDefinition, { pools }: PoolsState, now: number): PoolState {
  const { name, offers, min, max } = definition;
  // What a machine could read before an upgrade says nothing of the next one.
  const digest = sha256Hex(JSON.stringify([definition, CHECKPOINT_FORMAT]));
  const pool = pools.find((each) => each.name === name) ?? { name, digest, offers, min, max, wanted: 0 };
  for (const memory of ['failure', 'sample'] as const)
    if (pool.digest !== digest || now - (pool[memory]?.at ?? now) >= MEMORY_MS) pool[memory] = undefined;
  return Object.assign(pool, { digest, offers, min, max });
}

/** One pool's part in one decision. */
class PoolSteps implements Watched {
  readonly pool: PoolState;
  private readonly machines: MachineState[];

  constructor(
    readonly definition: PoolDefinition,
    private readonly decision: Decision,
    private readonly facts: Facts,
  ) {
    this.pool = stateOf(definition, decision.state, facts.now);
    this.machines = machinesOf(this.pool, decision.state);
    for (const machine of this.inService) watchMachine(machine, this, facts);
  }

  /** The workers that its starting machines will be. */
  get promised(): Capacity[] {
    const profile = profileOfOffer(this.pool.name, this.pool.offers);
    return this.starting.map(({ worker_id }) => ({ worker_id, profile, taken: [] }));
  }

  get supply(): Supply {
    const { pool, machines } = this;
    const room = isBackingOff(pool, machines, this.facts.now) ? 0 : Math.max(0, pool.max - machines.length);
    return { pool, room, isOnTrial: pool.failure !== undefined };
  }

  carryOut({ needed, missing }: MachinePlan): void {
    const { pool, definition } = this;
    const inUse = this.inService.filter((machine) => this.noteUse(machine, needed)).length;
    const forJobs = missing.get(pool.name) ?? 0;
    pool.wanted = Math.min(pool.max, Math.max(pool.min, inUse + forJobs));
    this.retireIdle();
    const { room, isOnTrial } = this.supply;
    const forMin = Math.min(definition.min - this.able.length, room, isOnTrial ? 1 : room);
    this.launch(Math.max(forJobs, forMin));
    // After a failed `list` the same fault may be hiding machines that are well, so none is stopped.
    if (!pool.list_problem) this.stopRetired();
    this.listIfDue();
    if (this.isGathering) this.decision.gathering.push(pool.name);
  }

  private get inService(): MachineState[] {
    return this.machines.filter(({ retired_at }) => !retired_at);
  }

  private get starting(): MachineState[] {
    return this.inService.filter(({ ready_at, silent_since }) => !ready_at && !silent_since);
  }

  /** Those that take jobs, or soon will. */
  private get able(): MachineState[] {
    const running = this.inService.filter(({ worker_id, ready_at }) => {
      const worker = this.facts.workers.get(worker_id);
      return ready_at && worker && takesJobs(worker);
    });
    return [...running, ...this.starting];
  }

  private get isGathering(): boolean {
    const { now, workers } = this.facts;
    const hasWaitedLong = ({ worker_id, ready_at = now }: MachineState): boolean => {
      const { taken, assigned_at = 0 } = workers.get(worker_id) ?? {};
      return taken?.length === 0 && now - Math.max(ready_at, assigned_at) >= LONGEST_GATHERING_MS;
    };
    return this.starting.length > 0 && !this.inService.some(hasWaitedLong);
  }

  /** Whether it has a job, or one is waiting for it. A silent one is not idle either: nobody knows. */
  private noteUse(machine: MachineState, needed: Set<string>): boolean {
    const worker = this.facts.workers.get(machine.worker_id);
    const isUsed = needed.has(machine.worker_id) || Boolean(worker?.taken.length || worker?.reserved_for);
    // A short job can begin and end between two sweeps.
    const idleSince = Math.max(machine.idle_since ?? this.facts.now, worker?.assigned_at ?? 0);
    machine.idle_since = isUsed || machine.silent_since ? undefined : idleSince;
    return isUsed;
  }

  private retireIdle(): void {
    const { now } = this.facts;
    const able = new Set(this.able);
    const idle = this.inService.filter(
      ({ idle_since }) => idle_since !== undefined && now - idle_since >= this.definition.idleMs,
    );
    // The newest go first, which keeps the machines that have joined, and the inputs that they have cached.
    for (const machine of idle.reverse()) {
      if (able.has(machine) && able.size <= this.definition.min) continue;
      able.delete(machine);
      machine.retired_at = now;
    }
  }

  private launch(wanted: number): void {
    const { now, nextId } = this.facts;
    const underWay = this.machines.filter((machine) => now < endOfStart(machine, this.definition)).length;
    for (let count = 0; count < Math.min(wanted, COMMANDS_AT_ONCE - underWay); count++) {
      const machine = { worker_id: nextId(this.pool.name), pool: this.pool.name, launched_at: now };
      for (const list of [this.machines, this.decision.state.machines, this.decision.start])
        list.push(machine);
    }
  }

  private stopRetired(): void {
    const { now, workers } = this.facts;
    const underWay = this.machines.filter((each) => now < (each.stop_again_at ?? 0) && !each.stop_problem);
    const due = this.machines.filter((machine) => {
      const { worker_id, retired_at, stop_again_at = 0 } = machine;
      if (!retired_at || now < stop_again_at || now < endOfStart(machine, this.definition)) return false;
      const worker = workers.get(worker_id);
      return !worker || (worker.taken.length === 0 && now - retired_at >= TIME_TO_SIGN_OFF_MS);
    });
    for (const machine of due.slice(0, Math.max(0, COMMANDS_AT_ONCE - underWay.length))) {
      machine.stop_again_at = latestEnd(now, this.definition);
      this.decision.stop.push(machine);
    }
  }

  private listIfDue(): void {
    const { now, listEveryMs } = this.facts;
    const { list_began_at = Number.NEGATIVE_INFINITY, is_listing } = this.pool;
    const isDue = is_listing
      ? now >= latestEnd(list_began_at, this.definition)
      : now - list_began_at >= listEveryMs ||
        this.inService.some(({ silent_since }) => silent_since && silent_since > list_began_at);
    if (!isDue) return;
    Object.assign(this.pool, { list_began_at: now, is_listing: true });
    this.decision.list.push(this.pool.name);
  }
}

/**
 * What the pools should do now. It touches nothing, and reads no clock. Every machine counts against its pool's `max`
 * from before its `start` until its `stop` has succeeded.
 */
export function decide(definitions: PoolDefinition[], before: PoolsState, facts: Facts): Decision {
  const state = structuredClone(before);
  const decision: Decision = { state, start: [], stop: [], list: [], disown: [], gathering: [] };
  const steps = definitions.map((definition) => new PoolSteps(definition, decision, facts));
  const own = steps.map(({ pool }) => pool);
  state.pools = [
    ...own,
    ...state.pools.filter((pool) => !own.includes(pool) && facts.tended.includes(pool.name)),
  ];

  const notReady = new Set(
    state.machines.flatMap((each) => (each.retired_at || !each.ready_at ? each.worker_id : [])),
  );
  const present = [...facts.workers.values()].filter(
    (each) => takesJobs(each) && !notReady.has(each.worker_id),
  );
  const plan = planMachines(
    facts,
    [...present, ...steps.flatMap(({ promised }) => promised)],
    steps.map(({ supply }) => supply),
  );
  for (const step of steps) step.carryOut(plan);

  decision.disown = state.machines.filter(
    ({ pool, worker_id }) => !state.pools.some(({ name }) => name === pool) && !facts.workers.has(worker_id),
  );
  return decision;
}
