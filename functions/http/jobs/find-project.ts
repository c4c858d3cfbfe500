import { ApiError } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import { StoredProject } from '../../projects/stored-project.js';
import type { HttpInput } from '../../route.js';
import { readSubmission } from '../../state/records/job-records.js';
import { findJob } from './find-job.js';
import { requireOnOwnWorker } from './reviewer.js';

/** The project of the job in the path, for those who may read that job's request. */
export async function findProject(input: HttpInput, deps: Deps): Promise<StoredProject> {
  const job = await findJob(input, deps);
  await requireOnOwnWorker(input.caller, job, deps);
  const { spec } = await readSubmission(deps.store, job.job_id, input.signal);
  if (spec.code) return new StoredProject(deps.store, spec.code.file);
  throw new ApiError(404, 'project_not_found', 'The job has no project. Its request shows all that it runs.');
}
