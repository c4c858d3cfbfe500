import { randomToken } from '../../shared/contracts/ids.js';
import type { Redis } from '../../shared/queues/redis.js';
import { unbundleFor } from '../changes/unbundling.js';
import type { Deps } from '../deps.js';
import { fits, takesJobs } from '../scheduling/fit.js';
import { mostNodes } from '../scheduling/node-counts.js';
import { NO_TEAM_FACTS, type Placement, planDispatch, type TeamFacts } from '../scheduling/plan.js';
import { apartBy, guestTokenOf } from '../scheduling/teams.js';
import { countGuaranteed, type Sharing, Turns } from '../scheduling/turns.js';
import { assignJob } from '../state/attempts/assign-job.js';
import { readLastMembers } from '../state/fleet/read-last-members.js';
import { type JobQueue, readFurther, readQueues } from '../state/fleet/read-queues.js';
import { readUnreachable } from '../state/fleet/read-unreachable.js';
import { type LiveWorker, readWorkers } from '../state/fleet/read-workers.js';
import { saveReservations } from '../state/fleet/save-reservations.js';
import { splitByOwner } from '../state/fleet/split-by-owner.js';
import { readGathering } from '../state/pools/read-gathering.js';
import { readShares } from '../state/users/read-shares.js';
import { tellAssigned } from '../state/wake-ups.js';
import { makeRoom } from './make-room.js';

const MOST_QUEUES_READ_FURTHER = 20;
const FREE_SLOTS_PER_QUEUE = 8;

/** The first job of every queue. An earlier release mixed all users' jobs, so its queues are first split by owner. */
async function readHeads(redis: Redis): Promise<JobQueue[]> {
  for (;;) {
    const heads = await readQueues(redis, 1);
    const mixed = heads.filter(({ needs, jobs }) => !needs.owner && jobs[0]?.owner);
    if (mixed.length === 0) return heads;
    for (const { name } of mixed) await splitByOwner(redis, { queue: name });
  }
}

/** The first job of every queue, all jobs within a guarantee, and further jobs of the queues whose turn is next. */
function readWaitingJobs(
  { redis }: Deps,
  heads: JobQueue[],
  workers: LiveWorker[],
  sharing: Sharing,
): Promise<JobQueue[]> {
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

/** This reads every worker, so it is done only while a job on several nodes waits. */
async function readTeamFacts(redis: Redis, queues: JobQueue[], available: LiveWorker[]): Promise<TeamFacts> {
  const jobs = queues.flatMap(({ needs, jobs }) => (mostNodes(needs) > 1 ? jobs : []));
  if (jobs.length === 0) return NO_TEAM_FACTS;
  const [live, unreachable, gathering, lastMembers] = await Promise.all([
    readWorkers(redis, 'live'),
    readUnreachable(redis),
    readGathering(redis),
    readLastMembers(
      redis,
      jobs.flatMap(({ job_id, epoch }) => (epoch > 0 ? job_id : [])),
    ),
  ]);
  const availableIds = new Set(available.map(({ worker_id }) => worker_id));
  const full = live.filter((worker) => takesJobs(worker) && !availableIds.has(worker.worker_id));
  return { full, areApart: apartBy(unreachable), lastMembers, gathering };
}

async function place(deps: Deps, { job, queue, members }: Placement<LiveWorker>): Promise<boolean> {
  const { redis, events, log } = deps;
  const profiles = members.map(({ worker }) => worker.profile);
  if (!(await unbundleFor(deps, job.job_id, profiles))) return false;
  const attempt = { job_id: job.job_id, fence: `${job.epoch + 1}-${randomToken()}` };
  const { status } = await assignJob(redis, {
    ...attempt,
    queue,
    members: members.map(({ worker, slot }) => {
      const { worker_id, incarnation, profile } = worker;
      const { address, ram_gb, pool } = profile;
      return { worker_id, incarnation, address, slot, ram_gb, pool, guest: guestTokenOf(worker) };
    }),
  });
  if (status === 'needs_changed') await events.dispatch();
  if (status !== 'done') return false;
  await Promise.all(
    members.map(async ({ worker: { worker_id, is_relayed } }, rank) => {
      await events.assignment(worker_id, { ...attempt, rank });
      // No BullMQ Worker waits on a joined worker's queue.
      if (is_relayed) await tellAssigned(redis, worker_id);
      log.debug({ job_id: job.job_id, epoch: job.epoch + 1, worker_id, rank }, 'dispatched');
    }),
  );
  return true;
}

/** Gives ready jobs to free workers. Any number may run at once: each assignment is a CAS, which also checks limits. */
export async function dispatch(_message: unknown, deps: Deps): Promise<{ dispatched: number }> {
  const { redis, settings } = deps;
  let dispatched = 0;
  for (;;) {
    const [workers, { shares, preemptions }, heads] = await Promise.all([
      readWorkers(redis, 'available'),
      readShares(redis),
      readHeads(redis),
    ]);
    const mayPreempt =
      preemptions.length > 0 || [...shares.values()].some(({ limits }) => limits.guaranteed_gpus);
    if (workers.length === 0 && !mayPreempt) return { dispatched };
    const { fairShare: isFair, reserveAfterMs, preemptMs } = settings;
    const policy = { shares, isFair, reserveAfterMs, preemptMs };
    const queues = await readWaitingJobs(deps, heads, workers, policy);
    const facts = await readTeamFacts(redis, queues, workers);
    const plan = planDispatch(queues, workers, policy, [], facts);
    const rooms = mayPreempt ? await makeRoom(deps, queues, plan, preemptions, policy, facts) : [];
    const { placements, reservations, cutShort } =
      rooms.length > 0 ? planDispatch(queues, workers, policy, rooms, facts) : plan;

    const placed = (await Promise.all(placements.map((placement) => place(deps, placement)))).filter(
      Boolean,
    ).length;
    dispatched += placed;
    if (
      !cutShort &&
      (reservations.length > 0 || [...workers, ...facts.full].some((worker) => worker.reserved_for))
    )
      await saveReservations(redis, { reservations });
    // A lost race means that another handler is at work, and it may have planned on what this one took.
    if (placed === 0 || (!cutShort && placed === placements.length)) return { dispatched };
  }
}
