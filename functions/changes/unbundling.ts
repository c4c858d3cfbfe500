import pLimit from 'p-limit';
import { BUNDLES } from '../../shared/contracts/abilities.js';
import { BadFormat } from '../../shared/contracts/stored-format.js';
import type { Submission } from '../../shared/contracts/submission.js';
import type { WorkerProfile } from '../../shared/contracts/worker.js';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import { layout } from '../../shared/storage/layout.js';
import { putJson } from '../../shared/storage/objects.js';
import type { Deps } from '../deps.js';
import { readJob } from '../state/jobs/read-jobs.js';
import { findBundled, listBundles } from '../state/records/bundles.js';
import { mayHaveBundles } from '../state/submissions/may-have-bundles.js';
import { noteUnbundled } from '../state/submissions/note-unbundled.js';

const AT_ONCE = 4;

/** Gives each of these submissions from a bundle its own object. */
export async function unbundle({ redis, store }: Deps, submissions: Submission[]): Promise<void> {
  const limit = pLimit(AT_ONCE);
  await limit
    .map(submissions, (submission) => putJson(store, layout.submission(submission.job_id), submission))
    .finally(limit.clearQueue);
  await noteUnbundled(redis, { job_ids: submissions.map(({ job_id }) => job_id) });
}

/**
 * A worker of an earlier release looks for the submissions of its job, and of that job's dependencies, only in their own
 * objects. False if the job cannot be given to these workers now.
 */
export async function unbundleFor(deps: Deps, jobId: string, workers: WorkerProfile[]): Promise<boolean> {
  if (workers.every(({ abilities }) => abilities.includes(BUNDLES))) return true;
  const { redis, store, log } = deps;
  if (!(await mayHaveBundles(redis, {})).may_have) return true;
  try {
    const bundled = new Set((await listBundles(store)).flatMap(({ jobIds }) => jobIds));
    const dependencies = (await readJob(redis, jobId))?.depends_on?.split(',') ?? [];
    const wanted = [jobId, ...dependencies].filter((id) => bundled.has(id));
    const found = await pLimit(AT_ONCE).map(wanted, async (id) => (await findBundled(store, id)) ?? []);
    await unbundle(deps, found.flat());
    return true;
  } catch (error) {
    if (error instanceof Outage) throw error;
    // No worker can run it. This one will fail it for its lost request, so that it does not hold up its queue.
    if (error instanceof BadFormat) return true;
    log.warn({ job_id: jobId, cause: messageOf(error) }, 'a job cannot be given to an older worker yet');
    return false;
  }
}
