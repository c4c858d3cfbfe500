import { randomToken } from '../../shared/contracts/ids.js';
import type { JobSnapshot } from '../../shared/contracts/job-state.js';
import type { Deps } from '../deps.js';
import { cancelJob } from '../state/jobs/cancel-job.js';
import { purgeJob } from '../state/jobs/purge-job.js';
import { ifThereIsRoom, recordJob, recordSnapshot } from '../state/records/job-records.js';
import { decodeSnapshot } from '../state/snapshot.js';
import { propagateGraph } from '../state/upkeep/propagate-graph.js';

/**
 * Runs a transition and returns once the store knows of it. Redis may lose its data between the two, and then
 * has nothing left to record; so the transition, which is safe to repeat, runs again to confirm.
 */
export async function changeAndRecord<Result extends { status: string }>(
  deps: Deps,
  jobId: string,
  transition: () => Promise<Result>,
  record: (result: Result) => Promise<unknown> = () => recordJob(deps, jobId),
): Promise<Result> {
  const first = await transition();
  // Also after a refusal: the caller may be repeating a change whose record failed.
  await record(first);
  if (first.status !== 'done') return first;
  const confirmed = await transition();
  await record(confirmed);
  return confirmed;
}

export function cancelAndRecord(
  deps: Deps,
  job: JobSnapshot,
  orphaned = false,
): ReturnType<typeof cancelJob> {
  const request = { job_id: job.job_id, round: job.round ?? 0, operation: randomToken(), orphaned };
  return changeAndRecord(
    deps,
    job.job_id,
    () => cancelJob(deps.redis, request),
    async (reply) => {
      if (reply.status !== 'done') await recordJob(deps, job.job_id);
      else if (reply.unrecorded) await recordSnapshot(deps, decodeSnapshot(reply.unrecorded));
    },
  );
}

export function purgeAndRecord(deps: Deps, job: JobSnapshot, orphaned = false): ReturnType<typeof purgeJob> {
  const purge = async (): ReturnType<typeof purgeJob> => {
    for (;;) {
      const reply = await purgeJob(deps.redis, { job_id: job.job_id, round: job.round ?? 0, orphaned });
      if (reply.status !== 'busy') return reply;
      await propagateGraph(deps.redis, {});
    }
  };
  return changeAndRecord(deps, job.job_id, purge, () => ifThereIsRoom(recordJob(deps, job.job_id)));
}
