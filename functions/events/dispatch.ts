import { randomToken } from '../../shared/contracts/ids.js';
import type { Deps } from '../deps.js';
import { fits } from '../scheduling/fit.js';
import { type Placement, planDispatch } from '../scheduling/plan.js';
import { assignJob } from '../state/attempts/assign-job.js';
import { type Line, readLines } from '../state/fleet/read-lines.js';
import { type LiveWorker, readWorkers } from '../state/fleet/read-workers.js';
import { saveHolds } from '../state/fleet/save-holds.js';

const JOBS_PER_LINE = 100;
const LINES_READ_FURTHER = 20;

/** The first job of every line, and more of the lines that can move. */
async function readQueue({ redis }: Deps, workers: LiveWorker[]): Promise<Line[]> {
  const heads = await readLines(redis, 1);
  const freeSlots = workers.reduce((sum, { profile, taken }) => sum + profile.slots - taken.length, 0);
  if (freeSlots < 2) return heads;
  const moving = heads
    .filter((line) => line.length > 1 && workers.some((worker) => fits(line.needs, worker)))
    .slice(0, LINES_READ_FURTHER);
  const further = await Promise.all(
    moving.map((line) => readLines(redis, Math.min(freeSlots, JOBS_PER_LINE), line.name)),
  );
  return [...heads.filter((line) => !moving.includes(line)), ...further.flat()];
}

async function place(
  { redis, events, log }: Deps,
  { job, line, worker, slot }: Placement<LiveWorker>,
): Promise<boolean> {
  const attempt = { job_id: job.job_id, fence: `${job.epoch + 1}-${randomToken()}` };
  const { worker_id, incarnation, profile } = worker;
  const { status } = await assignJob(redis, {
    ...attempt,
    line,
    worker_id,
    incarnation,
    slot,
    ram_gb: profile.ram_gb,
  });
  if (status !== 'done') return false;
  await events.assignment(worker_id, attempt);
  log.debug({ job_id: job.job_id, epoch: job.epoch + 1, worker_id }, 'dispatched');
  return true;
}

/** Gives ready jobs to free workers. Any number may run at once: each assignment is a CAS. */
export async function dispatch(_message: unknown, deps: Deps): Promise<{ dispatched: number }> {
  let dispatched = 0;
  for (;;) {
    const workers = await readWorkers(deps.redis, 'available');
    if (workers.length === 0) return { dispatched };
    const { placements, holds, cutShort } = planDispatch(
      await readQueue(deps, workers),
      workers,
      deps.settings.holdAfterMs,
    );
    const placed = (await Promise.all(placements.map((placement) => place(deps, placement)))).filter(
      Boolean,
    ).length;
    dispatched += placed;
    if (!cutShort && (holds.length > 0 || workers.some((worker) => worker.held_for)))
      await saveHolds(deps.redis, { holds });
    // A lost race means that another handler is at work, and it may have planned on what this one took.
    if (placed === 0 || (!cutShort && placed === placements.length)) return { dispatched };
  }
}
