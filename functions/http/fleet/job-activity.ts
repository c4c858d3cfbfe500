import { unsavedTime } from '../../../shared/contracts/attempt-times.js';
import { currentWorkers, silenceWarningOf } from '../../../shared/contracts/job-words.js';
import type { JobActivity } from '../../../shared/contracts/worker.js';
import type { Deps } from '../../deps.js';
import type { Caller } from '../../route.js';
import type { LiveWorker } from '../../state/fleet/read-workers.js';
import { readJobs } from '../../state/jobs/read-jobs.js';
import { viewJobs } from '../views/job-view.js';

/** How the jobs on these workers are doing. It holds only times, since a worker's owner may not read a job. */
export async function activityOn(workers: LiveWorker[], caller: Caller, deps: Deps): Promise<JobActivity[]> {
  const workerIds = new Set(workers.map(({ worker_id }) => worker_id));
  const jobIds = new Set(workers.flatMap(({ taken }) => taken.map(({ job_id }) => job_id)));
  const running = (await readJobs(deps.redis, [...jobIds])).filter(
    ({ state, owner }) => state === 'RUNNING' && (caller.role !== 'user' || owner === caller.name),
  );
  const now = running.at(-1)?.read_at ?? 0;
  return (await viewJobs(deps, running)).flatMap((job) =>
    currentWorkers(job)
      .map((worker_id, rank, all) => ({
        ...{ job_id: job.job_id, worker_id, rank, nodes: all.length },
        last_output_at: job.last_output_at,
        silent: silenceWarningOf(job) !== undefined,
        unsaved_seconds: unsavedTime(job, now) / 1000,
      }))
      // A superseded script keeps its slot for a moment, while its job runs elsewhere.
      .filter(({ worker_id }) => workerIds.has(worker_id)),
  );
}
