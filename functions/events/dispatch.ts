import { randomToken } from '../../shared/contracts/ids.js';
import type { Redis } from '../../shared/queues/redis.js';
import type { Deps } from '../deps.js';
import { fits } from '../scheduling/fit.js';
import { type Placement, planDispatch } from '../scheduling/plan.js';
import { countGuaranteed, type Sharing, Turns } from '../scheduling/turns.js';
import { assignJob } from '../state/attempts/assign-job.js';
import { type JobQueue, readFurther, readQueues } from '../state/fleet/read-queues.js';
import { type LiveWorker, readWorkers } from '../state/fleet/read-workers.js';
import { saveReservations } from '../state/fleet/save-reservations.js';
import { splitByOwner } from '../state/fleet/split-by-owner.js';
import { readShares } from '../state/users/read-shares.js';
import { tellAssigned } from '../state/wake-ups.js';
import { makeRoom } from './make-room.js';

const MOST_QUEUES_READ_FURTHER = 20;
const FREE_SLOTS_PER_QUEUE = 8;

/** The first job of every queue. Those that an earlier release queued are first sorted by their owners. */
async function readHeads(redis: Redis): Promise<JobQueue[]> {
  for (;;) {
    const heads = await readQueues(redis, 1);
    const mixed = heads.filter(({ needs, jobs }) => !needs.owner && jobs[0]?.owner);
    if (mixed.length === 0) return heads;
    for (const { name } of mixed) await splitByOwner(redis, { queue: name });
  }
}

/** The first job of every queue, all jobs within a guarantee, and further jobs of the queues whose turn is next. */
async function readWaitingJobs(
  { redis }: Deps,
  workers: LiveWorker[],
  sharing: Sharing,
): Promise<JobQueue[]> {
  const heads = await readHeads(redis);
  const freeSlots = workers.reduce((sum, { profile, taken }) => sum + profile.slots - taken.length, 0);
  const moving = new Set<JobQueue>();
  const turns = new Turns(freeSlots > 1 ? heads : [], sharing);
  while (moving.size < Math.min(MOST_QUEUES_READ_FURTHER, freeSlots / FREE_SLOTS_PER_QUEUE)) {
    const turn = turns.next();
    if (!turn) break;
    const { queue, exceeds } = turn;
    if (queue.length > 1 && !exceeds && workers.some((worker) => fits(queue.needs, worker)))
      moving.add(queue);
  }
  return readFurther(redis, heads, (queue) =>
    Math.max(moving.has(queue) ? freeSlots : 0, countGuaranteed(queue, sharing)),
  );
}

async function place(
  { redis, events, log }: Deps,
  { job, queue, worker, slot }: Placement<LiveWorker>,
): Promise<boolean> {
  const attempt = { job_id: job.job_id, fence: `${job.epoch + 1}-${randomToken()}` };
  const { worker_id, incarnation, profile } = worker;
  const guest = profile.guest ? profile.joined_with : null;
  const { status } = await assignJob(redis, {
    ...attempt,
    queue,
    members: [{ worker_id, incarnation, address: profile.address, slot, ram_gb: profile.ram_gb, guest }],
  });
  if (status === 'needs_changed') await events.dispatch();
  if (status !== 'done') return false;
  await events.assignment(worker_id, { ...attempt, rank: 0 });
  // No BullMQ Worker waits on a joined worker's queue.
  if (worker.is_relayed) await tellAssigned(redis, worker_id);
  log.debug({ job_id: job.job_id, epoch: job.epoch + 1, worker_id }, 'dispatched');
  return true;
}

/** Gives ready jobs to free workers. Any number may run at once: each assignment is a CAS, which also checks limits. */
export async function dispatch(_message: unknown, deps: Deps): Promise<{ dispatched: number }> {
  const { redis, settings } = deps;
  let dispatched = 0;
  for (;;) {
    const [workers, { shares, preemptions }] = await Promise.all([
      readWorkers(redis, 'available'),
      readShares(redis),
    ]);
    const mayPreempt =
      preemptions.length > 0 || [...shares.values()].some(({ limits }) => limits.guaranteed_gpus);
    if (workers.length === 0 && !mayPreempt) return { dispatched };
    const { fairShare: isFair, reserveAfterMs, preemptMs } = settings;
    const policy = { shares, isFair, reserveAfterMs, preemptMs };
    const queues = await readWaitingJobs(deps, workers, policy);
    const plan = planDispatch(queues, workers, policy);
    const rooms = mayPreempt ? await makeRoom(deps, queues, plan, preemptions, policy) : [];
    const { placements, reservations, cutShort } =
      rooms.length > 0 ? planDispatch(queues, workers, policy, rooms) : plan;

    const placed = (await Promise.all(placements.map((placement) => place(deps, placement)))).filter(
      Boolean,
    ).length;
    dispatched += placed;
    if (!cutShort && (reservations.length > 0 || workers.some((worker) => worker.reserved_for)))
      await saveReservations(redis, { reservations });
    // A lost race means that another handler is at work, and it may have planned on what this one took.
    if (placed === 0 || (!cutShort && placed === placements.length)) return { dispatched };
  }
}
