import type { Deps } from '../deps.js';
import { takesJobs } from '../scheduling/fit.js';
import type { Plan, TeamFacts } from '../scheduling/plan.js';
import { type PreemptionPolicy, planRooms, type Room } from '../scheduling/preemption.js';
import { preemptionReason } from '../scheduling/sharing-reason.js';
import { guaranteedTurns } from '../scheduling/turns.js';
import type { JobQueue } from '../state/fleet/read-queues.js';
import { readWorkers } from '../state/fleet/read-workers.js';
import { readRunning } from '../state/jobs/read-running.js';
import { NO_SHARE } from '../state/users/read-shares.js';
import { type Preemption, savePreemptions } from '../state/users/save-preemptions.js';

async function findRooms(
  { redis }: Deps,
  queues: JobQueue[],
  { placements, reservations }: Plan<unknown>,
  policy: PreemptionPolicy,
  facts: TeamFacts,
): Promise<Room[]> {
  const placed = new Set(placements.map(({ job }) => job.job_id));
  if (guaranteedTurns(queues, policy).every(({ job }) => placed.has(job.job_id))) return [];
  // Workers first: a slot whose job is then not found running has been left, and not just taken.
  const live = await readWorkers(redis, 'live');
  const workers = live.filter(takesJobs);
  return planRooms(queues, { workers, running: await readRunning(redis), reservations }, policy, facts);
}

/**
 * Pre-empts for the jobs within a guarantee that `plan` leaves waiting, and calls off those of the `earlier`
 * pre-emptions that are no longer needed.
 */
export async function makeRoom(
  deps: Deps,
  queues: JobQueue[],
  plan: Plan<unknown>,
  earlier: Preemption[],
  policy: PreemptionPolicy,
  facts: TeamFacts,
): Promise<Room[]> {
  const rooms = await findRooms(deps, queues, plan, policy, facts);
  const preemptions = rooms.flatMap(({ job_id: for_job, owner, victims }) => {
    const reason = preemptionReason(owner, policy.shares.get(owner) ?? NO_SHARE);
    // Rank 0 is told, and passes it on.
    return victims.map(({ job_id, fence, worker_ids: [worker_id] }) => ({
      job_id,
      fence,
      worker_id,
      for_job,
      reason,
    }));
  });
  const summary = (all: Preemption[]): string =>
    String(all.map(({ fence, for_job }) => fence + for_job).sort());
  if (summary(preemptions) === summary(earlier)) return rooms;

  const replaces = earlier.map(({ fence }) => fence);
  const saved = await savePreemptions(deps.redis, { preemptions, replaces, within_ms: policy.preemptMs });
  if (saved.status === 'changed') await deps.events.dispatch();
  else
    for (const { job_id, fence, for_job } of preemptions)
      if (!replaces.includes(fence)) deps.log.info({ job_id, for_job }, 'a job is being pre-empted');
  return rooms;
}
