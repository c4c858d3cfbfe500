import type { Baton } from '../../shared/client/baton.js';
import type { JobHandle } from '../../shared/client/job-handle.js';
import { UserError } from '../../shared/runtime/errors.js';

export const JOB_ARGUMENT = 'a job id, the start of one, or a name';
const CANDIDATES_SHOWN = 5;
const NAMES_SEARCHED = 200;

/** The one job whose id starts with this text, or else the one that has it as its name. */
export async function findJob(baton: Baton, typed: string): Promise<JobHandle> {
  const text = typed.trim();
  if (text === '') throw new UserError('The job id is empty.');
  const idPrefix = text.toLowerCase();
  let found = /^[0-9a-z]{1,14}$/.test(idPrefix)
    ? await baton.jobs({ idPrefix, limit: CANDIDATES_SHOWN + 1 })
    : [];
  if (found.length === 0) {
    found = (await baton.jobs({ search: text, limit: NAMES_SEARCHED })).filter(({ name }) => name === text);
  }
  const [only, another] = found;
  if (!only) throw new UserError(`No job matches ${JSON.stringify(text)}. "baton ls" lists them.`);
  if (!another) return baton.job(only.job_id);
  const candidates = found
    .slice(0, CANDIDATES_SHOWN)
    .map((job) => `  ${job.job_id}  ${job.state}  ${job.name ?? ''}`);
  if (found.length > CANDIDATES_SHOWN) candidates.push('  ...');
  throw new UserError(
    [`${JSON.stringify(text)} matches several jobs. Give the id of one:`, ...candidates].join('\n'),
  );
}

export async function findJobs(baton: Baton, typed: string[]): Promise<JobHandle[]> {
  const jobs = new Map<string, JobHandle>();
  for (const text of typed) {
    const job = await findJob(baton, text);
    jobs.set(job.id, job);
  }
  return [...jobs.values()];
}
