import type { Baton } from '../../shared/client/baton.js';
import { ApiError } from '../../shared/client/errors.js';
import type { JobHandle } from '../../shared/client/job-handle.js';
import { JOB_ID } from '../../shared/contracts/ids.js';
import type { Job } from '../../shared/contracts/job.js';
import type { Review } from '../../shared/contracts/review.js';
import { UserError } from '../../shared/runtime/errors.js';

export const JOB_ARGUMENT = 'a job id, the start of one, or a name';
const CANDIDATES_SHOWN = 5;
const NAMES_SEARCHED = 200;

function matchesSeveral(text: string, found: Pick<Job, 'job_id' | 'state' | 'name'>[]): UserError {
  const candidates = found
    .slice(0, CANDIDATES_SHOWN)
    .map((job) => `  ${job.job_id}  ${job.state}  ${job.name ?? ''}`);
  if (found.length > CANDIDATES_SHOWN) candidates.push('  ...');
  return new UserError(
    [`${JSON.stringify(text)} matches several jobs. Give the id of one:`, ...candidates].join('\n'),
  );
}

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
  throw matchesSeveral(text, found);
}

/** Whether the API refused a call for the role of the token, as it does most calls by a worker's. */
export function isForbidden(error: unknown): boolean {
  return error instanceof ApiError && error.code === 'forbidden';
}

export async function listReviews(baton: Baton): Promise<Review[]> {
  return (await baton.connection.call<{ reviews: Review[] }>('GET', '/reviews')).reviews;
}

/** Like findJob, but also for a worker's token, which may list only the jobs that wait for its review. */
export async function findJobToReview(baton: Baton, typed: string): Promise<JobHandle> {
  try {
    return await findJob(baton, typed);
  } catch (error) {
    if (!isForbidden(error)) throw error;
  }
  const text = typed.trim();
  const reviews = await listReviews(baton);
  const byId = reviews.filter(({ job_id }) => job_id.startsWith(text.toLowerCase()));
  const found = byId.length > 0 ? byId : reviews.filter(({ name }) => name === text);
  const [only, another] = found;
  if (another)
    throw matchesSeveral(
      text,
      found.map((review) => ({ ...review, state: 'PENDING_REVIEW' })),
    );
  // A whole id may be of a job that no longer waits, and the API then says what became of it.
  const id = only?.job_id ?? (JOB_ID.test(text) ? text : undefined);
  if (id) return baton.job(id);
  throw new UserError(
    `No job that waits for your review matches ${JSON.stringify(text)}. "baton review" lists them.`,
  );
}

export async function findJobs(baton: Baton, typed: string[], find = findJob): Promise<JobHandle[]> {
  const jobs = new Map<string, JobHandle>();
  for (const text of typed) {
    const job = await find(baton, text);
    jobs.set(job.id, job);
  }
  return [...jobs.values()];
}
