import { randomToken } from '../../shared/contracts/ids.js';
import type { Deps } from '../deps.js';
import { fits } from '../scheduling/fit.js';
import { type Placement, planDispatch } from '../scheduling/plan.js';
import { assignJob } from '../state/attempts/assign-job.js';
import { type JobQueue, readQueues } from '../state/fleet/read-queues.js';
import { type LiveWorker, readWorkers } from '../state/fleet/read-workers.js';
import { saveReservations } from '../state/fleet/save-reservations.js';
import { tellAssigned } from '../state/notices.js';

const JOBS_PER_QUEUE = 100;
const QUEUES_READ_FURTHER = 20;

/** The first job of every queue, and further jobs of the queues that a free worker fits. */
async function readWaitingJobs({ redis }: Deps, workers: LiveWorker[]): Promise<JobQueue[]> {
  const heads = await readQueues(redis, 1);
  const freeSlots = workers.reduce((sum, { profile, taken }) => sum + profile.slots - taken.length, 0);
  if (freeSlots < 2) return heads;
  const moving = heads
    .filter((queue) => queue.length > 1 && workers.some((worker) => fits(queue.needs, worker)))
    .slice(0, QUEUES_READ_FURTHER);
  const further = await Promise.all(
    moving.map((queue) => readQueues(redis, Math.min(freeSlots, JOBS_PER_QUEUE), queue.name)),
  );
  return [...heads.filter((queue) => !moving.includes(queue)), ...further.flat()];
}

async function place(
  { redis, events, log }: Deps,
  { job, queue, worker, slot }: Placement<LiveWorker>,
): Promise<boolean> {
  const attempt = { job_id: job.job_id, fence: `${job.epoch + 1}-${randomToken()}` };
  const { worker_id, incarnation, profile } = worker;
  const { status } = await assignJob(redis, {
    ...attempt,
    queue,
    worker_id,
    incarnation,
    slot,
    ram_gb: profile.ram_gb,
    guest: profile.guest ? profile.joined_with : null,
  });
  if (status === 'needs_changed') await events.dispatch();
  if (status !== 'done') return false;
  await events.assignment(worker_id, attempt);
  // No BullMQ Worker waits on a joined worker's queue.
  if (worker.is_relayed) await tellAssigned(redis, worker_id);
  log.debug({ job_id: job.job_id, epoch: job.epoch + 1, worker_id }, 'dispatched');
  return true;
}

/** Gives ready jobs to free workers. Any number may run at once: each assignment is a CAS. */
export async function dispatch(_message: unknown, deps: Deps): Promise<{ dispatched: number }> {
  let dispatched = 0;
  for (;;) {
    const workers = await readWorkers(deps.redis, 'available');
    if (workers.length === 0) return { dispatched };
    const { placements, reservations, cutShort } = planDispatch(
      await readWaitingJobs(deps, workers),
      workers,
      deps.settings.reserveAfterMs,
    );
    const placed = (await Promise.all(placements.map((placement) => place(deps, placement)))).filter(
      Boolean,
    ).length;
    dispatched += placed;
    if (!cutShort && (reservations.length > 0 || workers.some((worker) => worker.reserved_for)))
      await saveReservations(deps.redis, { reservations });
    // A lost race means that another handler is at work, and it may have planned on what this one took.
    if (placed === 0 || (!cutShort && placed === placements.length)) return { dispatched };
  }
}
