import { ApiError } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { Caller } from '../../route.js';
import { readWorker } from '../../state/fleet/read-workers.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';

/** A worker's token reaches only the jobs that were given to a node that joined with it. */
export async function requireOwnNode(caller: Caller, job: LiveJob, { redis }: Deps): Promise<void> {
  if (caller.role !== 'worker') return;
  const workerId = job.hold === 'active' ? job.attempts.at(-1)?.worker_id : undefined;
  const worker = workerId ? await readWorker(redis, workerId) : undefined;
  if (worker?.profile.joined_with !== caller.tokenId) {
    throw new ApiError(403, 'forbidden', 'This token may review only the jobs on its own node.');
  }
}
