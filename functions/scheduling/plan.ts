import type { Slot } from '../../shared/contracts/attempt-report.js';
import type { LastMember } from '../state/fleet/read-last-members.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import { couldRun, teamToReserve, teamToStartOn } from './choose-team.js';
import { suitableWorkers, workerToReserve } from './choose-worker.js';
import { type Candidate, fits, slotFor } from './fit.js';
import { fewestGpus, mostNodes } from './node-counts.js';
import type { AreApart } from './teams.js';
import { countGuaranteed, ownerOf, type Sharing, type Turn, Turns, type Waiting } from './turns.js';
import { without } from './victims.js';

export interface Placement<Worker> {
  job: Waiting;
  queue: string;
  /** By rank. */
  members: { worker: Worker; slot: Slot }[];
}

/** What the named job needs of this worker is kept from the jobs that come after it in turn. */
export interface Reservation {
  worker_id: string;
  job_id: string;
}

export interface Plan<Worker> {
  placements: Placement<Worker>[];
  reservations: Reservation[];
  /** A queue has jobs that were not read, and they may come before the rest. */
  cutShort: boolean;
}

export interface Policy extends Sharing {
  reserveAfterMs: number;
}

type Reservable = Candidate & { reserved_for?: string };

/** The facts that are needed only to place jobs on several nodes. */
export interface TeamFacts {
  /** The workers that take jobs, but cannot right now. */
  full: Reservable[];
  areApart: AreApart;
  /** By job: the members of its last attempt, by rank. */
  lastMembers: Map<string, LastMember[]>;
  /** The pools that have more machines about to join. */
  gathering?: string[];
}

export const NO_TEAM_FACTS: Readonly<TeamFacts> = { full: [], areApart: () => false, lastMembers: new Map() };

// The survivors of a lost attempt keep their slots until their scripts are gone. One that takes longer is passed over.
const WAIT_FOR_LAST_MEMBERS_MS = 5000;

class Planner<T extends Reservable> {
  private readonly plan: Plan<T> = { placements: [], reservations: [], cutShort: false };
  private readonly turns: Turns;
  /** The workers that are not reserved: those with a free slot, and the others. */
  private open: T[];
  private full: Reservable[];

  constructor(
    private readonly queues: JobQueue[],
    private readonly available: T[],
    private readonly policy: Policy,
    private rooms: Reservation[],
    private readonly facts: TeamFacts,
  ) {
    this.open = available.map((worker) => ({ ...worker, taken: [...worker.taken] }));
    this.full = [...facts.full];
    const reservedFor = [...available, ...facts.full].map((worker) => worker.reserved_for);
    this.turns = new Turns(queues, policy, new Set(reservedFor));
  }

  run(): Plan<T> {
    const { turns } = this;
    for (let turn = turns.next(); turn && this.open.length > 0; turn = turns.next()) {
      if (!turn.isGuaranteed) for (const room of this.rooms.splice(0)) this.close(room);
      const hasWaited = turn.job.waited_ms >= this.policy.reserveAfterMs;
      if (turn.exceeds) {
        if (hasWaited && this.awaitsOwnJobs(turn)) turns.keepWithinLimits(turn);
        continue;
      }
      if (turn.isUnread) return { ...this.plan, cutShort: true };

      const comingFree = this.teamComingFree(turn);
      const team = comingFree ? undefined : this.teamAmong(this.open, turn);
      if (team && this.isAboutToGrow(team, turn)) this.reserve(turn, team);
      else if (team) this.start(turn, team);
      else if (comingFree) this.reserve(turn, comingFree);
      else if (hasWaited) this.reserve(turn, this.workersToReserve(turn));
    }
    return this.plan;
  }

  /**
   * The team to wait for, while some of its workers are still stopping the job's last attempt. Without this wait, an
   * elastic job would go on with only the first to stop, and any job would pass over workers that have its files.
   */
  private teamComingFree(turn: Turn): Candidate[] | undefined {
    const { job } = turn;
    const last = this.facts.lastMembers.get(job.job_id);
    if (!last || job.waited_ms >= WAIT_FOR_LAST_MEMBERS_MS) return undefined;
    const survivors = new Set(last.flatMap(({ worker_id, has_survived }) => (has_survived ? worker_id : [])));
    const stillOn = this.open.filter(({ taken }) => taken.some(({ job_id }) => job_id === job.job_id));
    const leaving = [...stillOn, ...this.full]
      .filter(({ worker_id }) => survivors.has(worker_id))
      .map((worker) => without(worker, [job]));
    const team = this.teamAmong([...leaving, ...this.open.filter((each) => !stillOn.includes(each))], turn);
    return team?.some((worker) => leaving.includes(worker)) ? team : undefined;
  }

  /** A pool's machines join one by one, and an elastic job would otherwise start on the first few alone. */
  private isAboutToGrow(team: Candidate[], { nodesWithinLimit }: Turn): boolean {
    return (
      team.length < nodesWithinLimit && Boolean(this.facts.gathering?.includes(team[0]?.profile.pool ?? ''))
    );
  }

  private teamAmong<Worker extends Candidate>(workers: Worker[], turn: Turn): Worker[] | undefined {
    const { queue, job, nodesWithinLimit, nodesWithinGuarantee } = turn;
    const { areApart, lastMembers } = this.facts;
    const teamOf = (most: number) =>
      teamToStartOn(queue, workers, areApart, most, lastMembers.get(job.job_id), job);
    const team = teamOf(nodesWithinLimit);
    const wouldBorrow = team && turn.isGuaranteed && team.length > nodesWithinGuarantee;
    return wouldBorrow && this.areOwedToOthers(team, turn) ? teamOf(nodesWithinGuarantee) : team;
  }

  /**
   * Whether another user's job within a guarantee waits for any of these workers. An elastic job that borrowed them
   * would be pre-empted, be within its own guarantee again, and take them back.
   */
  private areOwedToOthers(workers: Candidate[], turn: Turn): boolean {
    const started = ({ name }: JobQueue) => this.plan.placements.filter(({ queue }) => queue === name).length;
    return this.queues.some(
      (queue) =>
        ownerOf(queue) !== ownerOf(turn.queue) &&
        started(queue) < Math.min(queue.length, countGuaranteed(queue, this.policy)) &&
        suitableWorkers(queue, workers).length > 0 &&
        couldRun(queue, [...this.available, ...this.facts.full], this.facts.areApart),
    );
  }

  private start({ queue, job }: Turn, workers: T[]): void {
    const members = workers.map((worker) => ({ worker, slot: this.book(worker, queue, job) }));
    this.plan.placements.push({ job, queue: queue.name, members });
    this.rooms = this.rooms.filter(({ job_id }) => job_id !== job.job_id);
    this.turns.start(workers.length);
  }

  private book(worker: T, { needs }: JobQueue, { job_id }: Waiting): Slot {
    const slot = slotFor(job_id, needs, worker);
    if (worker.taken.push(slot) >= worker.profile.slots) {
      this.open = this.open.filter((each) => each !== worker);
      this.full.push(worker);
    }
    return slot;
  }

  /** All that the job needs, or none. */
  private workersToReserve({ queue, job }: Turn): Candidate[] {
    if (this.rooms.some(({ job_id }) => job_id === job.job_id)) return [];
    if (mostNodes(queue.needs) === 1) return [workerToReserve(queue, this.open) ?? []].flat();
    return teamToReserve(queue, job.job_id, [...this.open, ...this.full], this.facts.areApart) ?? [];
  }

  private reserve(turn: Turn, workers: Candidate[]): void {
    const { queue, job } = turn;
    const { job_id } = job;
    for (const { worker_id } of workers) {
      const withRoom = this.open.find((each) => each.worker_id === worker_id && fits(queue.needs, each));
      if (!withRoom) this.close({ worker_id, job_id });
      else {
        // It only waits for the rest of the team, so other jobs may have what this one leaves of it.
        this.book(withRoom, queue, job);
        this.full = this.full.filter((each) => each !== withRoom);
        this.plan.reservations.push({ worker_id, job_id });
      }
    }
    if (workers.length > 0) this.turns.keepWithinLimits(turn);
  }

  /** The worker takes no more jobs, and so empties. */
  private close({ worker_id, job_id }: Reservation): void {
    const isOther = (worker: Candidate): boolean => worker.worker_id !== worker_id;
    if (this.open.every(isOther) && this.full.every(isOther)) return;
    this.plan.reservations.push({ worker_id, job_id });
    this.open = this.open.filter(isOther);
    this.full = this.full.filter(isOther);
  }

  /** Whether the job would be within `max_gpus`, and so could start here, once its owner's other jobs have ended. */
  private awaitsOwnJobs({ queue, exceeds }: Turn): boolean {
    const workers = mostNodes(queue.needs) === 1 ? this.open : [...this.open, ...this.full];
    return (
      exceeds === 'max_gpus' &&
      fewestGpus(queue.needs) <= (this.policy.shares.get(ownerOf(queue))?.limits.max_gpus ?? 0) &&
      couldRun(queue, workers, this.facts.areApart)
    );
  }
}

/**
 * Places jobs in turn, each on the smallest workers that fit. A job that does not fit is passed over, but once it has
 * waited `reserveAfterMs`, workers that could run it are reserved for it.
 * `rooms` are the workers on which pre-emption is making room for a job. They take only jobs within a guarantee.
 */
export function planDispatch<T extends Reservable>(
  queues: JobQueue[],
  available: T[],
  policy: Policy,
  rooms: Reservation[] = [],
  facts: TeamFacts = NO_TEAM_FACTS,
): Plan<T> {
  return new Planner(queues, available, policy, [...rooms], facts).run();
}
