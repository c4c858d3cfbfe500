import { JOB_ID } from '../../../shared/contracts/ids.js';
import { ApiError, quoted } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { HttpInput } from '../../route.js';
import { type LiveJob, readJob } from '../../state/jobs/read-jobs.js';

export function jobNotFound(id: string): ApiError {
  return new ApiError(
    404,
    'job_not_found',
    `There is no job ${quoted(id)}. It may have been purged; GET /jobs lists them.`,
  );
}

/** The job in the path. To a user, another's job does not exist. */
export async function findJob({ params, caller }: HttpInput, { redis }: Deps): Promise<LiveJob> {
  const id = params.id ?? '';
  const job = JOB_ID.test(id) ? await readJob(redis, id) : undefined;
  if (!job || (caller.role === 'user' && job.owner !== caller.name)) throw jobNotFound(id);
  return job;
}

export function checkpointNotFound(jobId: string, checkpointId: string | undefined): ApiError {
  const message = checkpointId
    ? `The job has no checkpoint ${quoted(checkpointId)}. GET /jobs/${jobId}/checkpoints lists those it keeps.`
    : 'The job has no checkpoint yet. One is taken when its script saves into OUTPUT_DIR, and when it completes.';
  return new ApiError(404, 'checkpoint_not_found', message);
}
