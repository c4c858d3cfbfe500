import { followUp } from '../../changes/follow-up.js';
import type { Deps } from '../../deps.js';
import type { HttpResult } from '../../route.js';
import { readJob } from '../../state/jobs/read-jobs.js';
import { viewJob } from '../views/job-view.js';
import { jobNotFound } from './find-job.js';

/** The answer to a request that changed a job: the job as it is now. */
export async function answerWithChanged(deps: Deps, jobId: string, status = 202): Promise<HttpResult> {
  const job = await readJob(deps.redis, jobId);
  await followUp(deps);
  if (!job) throw jobNotFound(jobId);
  return { status, json: await viewJob(deps, job) };
}
