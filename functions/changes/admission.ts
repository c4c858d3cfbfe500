import { initialSnapshot } from '../../shared/contracts/job-state.js';
import type { JobState } from '../../shared/contracts/states.js';
import { SUBMISSION_FORMAT, type Submission } from '../../shared/contracts/submission.js';
import { Outage } from '../../shared/runtime/errors.js';
import { inParallel } from '../../shared/runtime/loops.js';
import { layout } from '../../shared/storage/layout.js';
import { putJson } from '../../shared/storage/objects.js';
import type { Deps } from '../deps.js';
import { cutIntoBundles, listBundleKeys } from '../state/records/bundles.js';
import { advanceBatch } from '../state/submissions/advance-batch.js';
import type { Repeated } from '../state/submissions/allocate-request-id.js';
import { encodeBatchSecrets } from '../state/submissions/batch-secrets.js';
import { insertJobs } from '../state/submissions/insert-jobs.js';
import { noteBundles } from '../state/submissions/note-bundles.js';

export interface NewJob {
  submission: Submission;
  secrets?: Record<string, string>;
}

type Admitted = { status: 'done'; state?: JobState; wants_dispatch?: boolean } | Repeated;

// Up to this many jobs, an object for each is stored about as soon as a bundle.
const MOST_UNBUNDLED = 32;
const BUNDLES_AT_ONCE = 4;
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

async function handBundlesToSweep({ redis, store }: Deps, requestId: string): Promise<void> {
  await noteBundles(redis, { keys: await listBundleKeys(store, requestId) });
}

/** For a batch whose submissions are all in the store. Whoever finds it unfinished may run this again. */
export async function finishBatch(deps: Deps, requestId: string, jobs: NewJob[]): Promise<void> {
  await putJson(deps.store, layout.batch(requestId), { format: SUBMISSION_FORMAT, jobs: jobs.length });
  // Before any job can be dispatched.
  await handBundlesToSweep(deps, requestId);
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
  const advance = async (
    step: 'begin' | 'renew' | 'seal',
    secrets?: string,
  ): Promise<Repeated | undefined> => {
    const reply = await advanceBatch(deps.redis, {
      request_id: id,
      jobs: jobs.length,
      idempotency_hash,
      step,
      secrets,
    });
    if (reply.status === 'abandoned')
      throw new Outage('The batch was interrupted, and none of it was accepted');
    return reply.status === 'repeated' ? reply : undefined;
  };
  const begun = await advance('begin');
  if (begun) return begun;
  if (jobs.length <= MOST_UNBUNDLED) await Promise.all(jobs.map((job) => storeSubmission(deps, job)));
  else {
    const submissions = jobs.map(({ submission }) => submission);
    await inParallel(cutIntoBundles(id, submissions), BUNDLES_AT_ONCE, undefined, async ({ key, body }) => {
      await deps.store.put(key, body);
      await advance('renew');
    });
  }
  await confirmInputs();
  const repeated = await advance('seal', encodeBatchSecrets(jobs.map(({ secrets }) => secrets)));
  if (!repeated) await finishBatch(deps, id, jobs);
  // A repeat of this very request got ahead, and the sweep may have dissolved its bundles before these were stored.
  else if (repeated.request_id === id) await handBundlesToSweep(deps, id);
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
