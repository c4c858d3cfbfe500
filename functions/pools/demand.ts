// Finds the machines that waiting jobs need, by simulating dispatch and adding machines wherever a job finds no worker.
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import { teamToStartOn } from '../scheduling/choose-team.js';
import { workersWithRoom } from '../scheduling/choose-worker.js';
import { type Candidate, slotFor } from '../scheduling/fit.js';
import { fewestNodes } from '../scheduling/node-counts.js';
import type { AreApart } from '../scheduling/teams.js';
import { type Sharing, type Turn, Turns } from '../scheduling/turns.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import type { PoolState } from '../state/pools/pools-state.js';
import { profileOfOffer, suitsPool } from './offer.js';

export interface Supply {
  pool: PoolState;
  /** How many more machines it may launch now. */
  room: number;
  /** It has been failing, so it launches for one job only. */
  isOnTrial: boolean;
}

export type Capacity = Candidate & { reserved_for?: string | undefined };

export interface Demand {
  queues: JobQueue[];
  sharing: Sharing;
  areApart: AreApart;
}

export interface MachinePlan {
  /** Of the workers given, those that a waiting job would start on. */
  needed: Set<string>;
  /** How many machines to launch, by pool. */
  missing: Map<string, number>;
}

// Dispatch gets the first go at a job, and a worker that is just ending one gets a moment to do so.
const LEAST_WAIT_MS = 1000;
// Bounds the work of one sweep. Later jobs are looked at when these have started.
const MOST_TURNS = 10_000;

/** Assumes that a pool's machines reach each other. If they do not, launching more of them would not help. */
function asTeamMate(profile: WorkerProfile): WorkerProfile {
  return profile.pool ? { ...profile, address: '0.0.0.0' } : profile;
}

class MachinePlanner {
  private readonly plan: MachinePlan = { needed: new Set(), missing: new Map() };
  private readonly areApart: AreApart;
  private open: Capacity[];

  constructor(
    private readonly demand: Demand,
    capacity: Capacity[],
    private readonly supplies: Supply[],
  ) {
    // The survivors of a lost attempt have their slots for a moment after the job is queued again.
    const waiting = new Set(demand.queues.flatMap(({ jobs }) => jobs.map(({ job_id }) => job_id)));
    this.open = capacity
      .map((worker) => ({
        ...worker,
        profile: asTeamMate(worker.profile),
        taken: worker.taken.filter(({ job_id }) => !waiting.has(job_id)),
      }))
      .filter(({ taken, profile }) => taken.length < profile.slots);
    const inPools = new Set(capacity.flatMap(({ worker_id, profile }) => (profile.pool ? worker_id : [])));
    this.areApart = (a, b) => !inPools.has(a) && demand.areApart(a, b);
  }

  run(): MachinePlan {
    const turns = new Turns(this.demand.queues, this.demand.sharing);
    for (let count = 0, turn = turns.next(); turn && count < MOST_TURNS; count++, turn = turns.next()) {
      if (turn.exceeds) continue;
      const { queue, job, isUnread, nodesWithinLimit } = turn;
      const usable = this.open.filter(
        ({ reserved_for }) => !reserved_for || (!isUnread && reserved_for === job.job_id),
      );
      const team =
        teamToStartOn(queue, usable, this.areApart, nodesWithinLimit) ?? this.launchFor(turn, usable);
      if (!team) continue;
      for (const worker of team) {
        worker.taken.push(slotFor(job.job_id, queue.needs, worker));
        this.plan.needed.add(worker.worker_id);
      }
      this.open = this.open.filter(({ taken, profile }) => taken.length < profile.slots);
      turns.start(team.length);
    }
    return this.plan;
  }

  /** A team from the first pool that can complete one. */
  private launchFor({ queue, job, nodesWithinLimit }: Turn, usable: Capacity[]): Capacity[] | undefined {
    if (job.waited_ms < LEAST_WAIT_MS) return undefined;
    const withRoom = workersWithRoom(queue, usable);
    for (const supply of this.supplies) {
      if (supply.room === 0 || !suitsPool(queue.needs, supply.pool)) continue;
      const present = withRoom.filter(({ profile }) => profile.pool === supply.pool.name);
      const count = Math.min(nodesWithinLimit - present.length, supply.room);
      if (present.length + count >= fewestNodes(queue.needs)) return [...present, ...this.add(supply, count)];
    }
  }

  private add(supply: Supply, count: number): Capacity[] {
    const { name, offers } = supply.pool;
    const before = this.plan.missing.get(name) ?? 0;
    this.plan.missing.set(name, before + count);
    supply.room = supply.isOnTrial ? 0 : supply.room - count;
    const profile = asTeamMate(profileOfOffer(name, offers));
    const added = Array.from({ length: count }, (_, index) => ({
      worker_id: `${name} ${before + index}`,
      profile,
      taken: [],
    }));
    this.open.push(...added);
    return added;
  }
}

/** `capacity` is the workers that take jobs, and those that starting machines will be. `supplies` come in the file's order. */
export function planMachines(demand: Demand, capacity: Capacity[], supplies: Supply[]): MachinePlan {
  return new MachinePlanner(
    demand,
    capacity,
    supplies.map((supply) => ({ ...supply })),
  ).run();
}
