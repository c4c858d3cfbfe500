import type { Needs } from '../../shared/contracts/submission.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import { NO_SHARE, type Share, type Shares } from '../state/users/read-shares.js';
import { fewestGpus, fewestNodes, nodesWithin } from './node-counts.js';

export type Waiting = JobQueue['jobs'][number];

export interface Sharing {
  shares: Shares;
  /** BATON_FAIR_SHARE. */
  isFair: boolean;
}

export interface Turn {
  queue: JobQueue;
  job: Waiting;
  /** It stands for the queue's next job, which was not read and ranks no higher than `job`. */
  isUnread: boolean;
  /** It would keep its owner within `guaranteed_gpus`. */
  isGuaranteed: boolean;
  /** The limit of its owner's that it would exceed. */
  exceeds: Limit | undefined;
  /** The most nodes that it can take within `max_gpus`, and within that and `guaranteed_gpus`. */
  nodesWithinLimit: number;
  nodesWithinGuarantee: number;
}

type Limit = 'max_running' | 'max_gpus';

interface Head extends Pick<Turn, 'queue' | 'job' | 'isUnread' | 'isGuaranteed'> {
  position: number;
  isReserved: boolean;
  share: Share;
}

type Use = Pick<Share, 'jobs' | 'gpus'>;

// The use that a start adds within one plan. Without it, of two users with equal use, one would take every free slot.
const CHARGE_AT_START_MS = 1000;

export function ownerOf({ needs }: { needs: Needs }): string {
  return needs.owner ?? '';
}

export function limitExceededBy(needs: Needs, { limits, jobs, gpus }: Share): Limit | undefined {
  if (needs.gpus > 0 && gpus + fewestGpus(needs) > (limits.max_gpus ?? Number.POSITIVE_INFINITY))
    return 'max_gpus';
  return jobs >= (limits.max_running ?? Number.POSITIVE_INFINITY) ? 'max_running' : undefined;
}

export function isWithinGuarantee(needs: Needs, share: Share): boolean {
  return (
    needs.gpus > 0 &&
    share.gpus + fewestGpus(needs) <= (share.limits.guaranteed_gpus ?? 0) &&
    !limitExceededBy(needs, share)
  );
}

function compare(a: Head, b: Head, isFair: boolean): number {
  return (
    Number(b.isGuaranteed) - Number(a.isGuaranteed) ||
    b.job.priority - a.job.priority ||
    // Use changes all the time. A reservation that came and went with it would never empty its worker.
    (isFair && (Number(b.isReserved) - Number(a.isReserved) || a.share.recent_ms - b.share.recent_ms)) ||
    a.job.order - b.job.order ||
    (a.job.job_id < b.job.job_id ? -1 : 1)
  );
}

/**
 * The waiting jobs, one at a time, in the order in which they may start: those within a guarantee, then by priority,
 * then those that have a worker reserved, then by their owner's recent use, then by age.
 * Starting a job changes its owner's use, and so the order of the rest.
 */
export class Turns {
  /** The first in turn is last. */
  private readonly heads: Head[];
  private current: Head | undefined;
  /** By user: what is kept free of their limits for jobs that were passed over. */
  private readonly kept = new Map<string, Use>();

  constructor(
    queues: JobQueue[],
    private readonly sharing: Sharing,
    private readonly withReservation: ReadonlySet<string | undefined> = new Set(),
  ) {
    const copies: Shares = new Map();
    this.heads = queues.map((queue) => {
      const owner = ownerOf(queue);
      const share = copies.get(owner) ?? { ...(sharing.shares.get(owner) ?? NO_SHARE) };
      copies.set(owner, share);
      return this.headAt(queue, 0, share);
    });
    this.sort();
  }

  /** Unless `start` is called, this passes over the rest of the last turn's queue, whose jobs have the same needs. */
  next(): Turn | undefined {
    this.current = this.heads.pop();
    if (!this.current) return undefined;
    const { queue, job, isUnread, isGuaranteed, share } = this.current;
    const { jobs = 0, gpus = 0 } = this.kept.get(ownerOf(queue)) ?? {};
    const { max_gpus = Number.POSITIVE_INFINITY, guaranteed_gpus = 0 } = share.limits;
    const nodesWithinGuarantee = nodesWithin(queue.needs, Math.min(guaranteed_gpus, max_gpus) - share.gpus);
    return {
      queue,
      job,
      isUnread,
      isGuaranteed,
      exceeds: isGuaranteed
        ? undefined
        : limitExceededBy(queue.needs, { ...share, jobs: share.jobs + jobs, gpus: share.gpus + gpus }),
      nodesWithinLimit: Math.max(
        nodesWithinGuarantee,
        nodesWithin(queue.needs, max_gpus - share.gpus - gpus),
      ),
      nodesWithinGuarantee,
    };
  }

  /** Counts the last turn's job as running on so many nodes. */
  start(nodes: number): void {
    if (!this.current) return;
    const { queue, position, share } = this.current;
    share.jobs++;
    share.gpus += queue.needs.gpus * nodes;
    share.recent_ms += Math.max(1, queue.needs.gpus) * nodes * CHARGE_AT_START_MS;
    for (const head of this.heads) head.isGuaranteed &&= isWithinGuarantee(head.queue.needs, head.share);
    if (position + 1 < queue.length) this.heads.push(this.headAt(queue, position + 1, share));
    this.sort();
  }

  /** Keeps its owner's later jobs from taking the part of their limits that this job needs. */
  keepWithinLimits({ queue }: Turn): void {
    const { jobs = 0, gpus = 0 } = this.kept.get(ownerOf(queue)) ?? {};
    this.kept.set(ownerOf(queue), { jobs: jobs + 1, gpus: gpus + fewestGpus(queue.needs) });
  }

  private headAt(queue: JobQueue, position: number, share: Share): Head {
    const job = (queue.jobs[position] ?? queue.jobs.at(-1)) as Waiting;
    const isUnread = position >= queue.jobs.length;
    const isGuaranteed = isWithinGuarantee(queue.needs, share);
    const isReserved = !isUnread && this.withReservation.has(job.job_id);
    return { queue, position, share, job, isUnread, isGuaranteed, isReserved };
  }

  private sort(): void {
    this.heads.sort((a, b) => compare(b, a, this.sharing.isFair));
  }
}

/** How many of the queue's jobs would be within their owner's guarantee, if they started. */
export function countGuaranteed(queue: JobQueue, { shares }: Sharing): number {
  const share = shares.get(ownerOf(queue));
  if (!share || !isWithinGuarantee(queue.needs, share)) return 0;
  return Math.floor(((share.limits.guaranteed_gpus ?? 0) - share.gpus) / fewestGpus(queue.needs));
}

/** The turns of the jobs that are within their owners' guarantees, if each of them started. */
export function guaranteedTurns(queues: JobQueue[], sharing: Sharing): Turn[] {
  const found: Turn[] = [];
  const turns = new Turns(
    queues.filter((queue) => countGuaranteed(queue, sharing) > 0),
    sharing,
  );
  for (let turn = turns.next(); turn?.isGuaranteed; turn = turns.next()) {
    if (turn.isUnread) continue;
    found.push(turn);
    turns.start(fewestNodes(turn.queue.needs));
  }
  return found;
}
