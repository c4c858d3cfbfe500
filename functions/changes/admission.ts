import pLimit from 'p-limit';
import { initialSnapshot } from '../../shared/contracts/job-state.js';
import type { JobState } from '../../shared/contracts/states.js';
import { SUBMISSION_FORMAT, type Submission } from '../../shared/contracts/submission.js';
import { Outage } from '../../shared/runtime/errors.js';
import { layout } from '../../shared/storage/layout.js';
import { putJson } from '../../shared/storage/objects.js';
import type { Deps } from '../deps.js';
import { advanceBatch } from '../state/submissions/advance-batch.js';
import type { Repeated } from '../state/submissions/allocate-request-id.js';
import { insertJobs } from '../state/submissions/insert-jobs.js';

export interface NewJob {
  submission: Submission;
  secrets?: Record<string, string>;
}

type Admitted = { status: 'done'; state?: JobState } | Repeated;

const RECORDS_AT_ONCE = 32;
const RECORDS_PER_RENEWAL = 256;
// A job and each of its dependencies count one.
const WORK_PER_SCRIPT = 200;

function storeSubmission({ store }: Deps, { submission }: NewJob): Promise<void> {
  return putJson(store, layout.submission(submission.job_id), submission);
}

function insert({ redis }: Deps, jobs: NewJob[]): ReturnType<typeof insertJobs> {
  return insertJobs(
    redis,
    jobs.map(({ submission, secrets }) => ({ snapshot: initialSnapshot(submission), secrets })),
  );
}

/** For a batch whose records are all in the store. Whoever finds it unfinished may run this again. */
export async function finishBatch(deps: Deps, requestId: string, jobs: NewJob[]): Promise<void> {
  await putJson(deps.store, layout.batch(requestId), { format: SUBMISSION_FORMAT, jobs: jobs.length });
  let chunk: NewJob[] = [];
  let work = 0;
  for (const job of jobs) {
    chunk.push(job);
    work += 1 + job.submission.spec.depends_on.length;
    if (work < WORK_PER_SCRIPT && job !== jobs.at(-1)) continue;
    await insert(deps, chunk);
    [chunk, work] = [[], 0];
  }
  await advanceBatch(deps.redis, { request_id: requestId, jobs: jobs.length, step: 'close' });
}

async function admitBatch(
  deps: Deps,
  { id, idempotency_hash }: Submission['request'],
  jobs: NewJob[],
  confirmInputs: () => Promise<void>,
): Promise<Admitted> {
  const advance = async (step: 'begin' | 'renew' | 'seal'): Promise<Repeated | undefined> => {
    const reply = await advanceBatch(deps.redis, {
      request_id: id,
      jobs: jobs.length,
      idempotency_hash,
      step,
    });
    if (reply.status === 'abandoned')
      throw new Outage('The batch was interrupted, and none of it was accepted');
    return reply.status === 'repeated' ? reply : undefined;
  };
  const limit = pLimit(RECORDS_AT_ONCE);
  for (let start = 0; start < jobs.length; start += RECORDS_PER_RENEWAL) {
    const repeated = await advance(start === 0 ? 'begin' : 'renew');
    if (repeated) return repeated;
    await limit
      .map(jobs.slice(start, start + RECORDS_PER_RENEWAL), (job) => storeSubmission(deps, job))
      .finally(limit.clearQueue);
  }
  await confirmInputs();
  const repeated = await advance('seal');
  if (!repeated) await finishBatch(deps, id, jobs);
  return repeated ?? { status: 'done' };
}

/** Puts the jobs of one request in the store and then in Redis, all or none. Between the two, `confirmInputs` may throw. */
export async function admit(
  deps: Deps,
  request: Submission['request'],
  jobs: NewJob[],
  confirmInputs: () => Promise<void>,
): Promise<Admitted> {
  if (jobs.length > 1) return admitBatch(deps, request, jobs, confirmInputs);
  await Promise.all(jobs.map((job) => storeSubmission(deps, job)));
  await confirmInputs();
  return insert(deps, jobs);
}
