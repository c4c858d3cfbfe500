import type { Api } from '../support/api.js';
import type { Cluster } from '../support/cluster.js';
import { type Build, startReleasedWorker } from '../support/release.js';
import { countingJob, type Gate } from '../support/scripts.js';
import { until } from '../support/until.js';
import { copyingJob, MANY_FILES, projectJob, SECRET_JOB, uploadDataset } from './sample-jobs.js';

// A job that needs one of these labels runs only when a test starts a worker that offers it.
const needs = (label: string) => ({ worker_labels: { [`only_${label}`]: 'yes' } });
const offers = (...labels: string[]) => labels.flatMap((label) => ['--label', `only_${label}=yes`]);

/** The arguments of a worker that can run any of the jobs. */
export const ALL_LABELS = offers('doomed', 'running', 'review', 'later');
/** The result of each job that counts. */
export const COUNTED = { count: 6, total: 21 };

/** Sends the same request with the same idempotency key each time, and gives the job's id. */
export async function submitWithKey(api: Api): Promise<string> {
  const body = JSON.stringify(countingJob({ steps: 6 }));
  const response = await api.fetch('/jobs', { method: 'POST', headers: { 'idempotency-key': 'once' }, body });
  return (await response.json()).job_id;
}

/** Has the release make a job in every state. Its workers stay, and keep their jobs until the gate opens. */
export async function makeJobsInEveryState(cluster: Cluster, release: Build, api: Api, gate: Gate) {
  const [doomed] = await Promise.all(
    [offers('doomed'), ['--slots', '4', ...offers('running')]].map((args) =>
      startReleasedWorker(cluster, release, { args }),
    ),
  );
  const holding = countingJob({ steps: 6, holdAt: 3, gate });
  const requeued = await api.submit({ ...holding, ...needs('doomed') });
  const running = await api.submit({ ...holding, ...needs('running'), keep_checkpoints: 5, priority: 7 });
  const cancelled = await api.submit({ ...holding, ...needs('running') });
  for (const id of [requeued, running, cancelled]) {
    await api.untilLog(id, 'holding in process');
    await api.untilSaved(id, 3);
  }
  await doomed.kill();
  await api.ok('DELETE', `/jobs/${cancelled}`);

  const project = await projectJob(api);
  const [failed, failedWithIt, large] = await api.submitBatch([
    { name: 'crash', group: 'sweep', training_script: 'raise SystemExit(3)' },
    { name: 'after crash', group: 'sweep', training_script: 'pass', depends_on: ['crash'] },
    { name: 'large ✓', group: 'sweep', training_script: MANY_FILES, attempt_timeout_seconds: 3600 },
  ]);
  const ids = {
    ...{ requeued, running, cancelled, failed, failedWithIt, large },
    small: await submitWithKey(api),
    usedSecret: await api.submit(SECRET_JOB),
    needsSecret: await api.submit({ ...SECRET_JOB, ...needs('later') }),
    unfitted: await api.submit({ ...project, ...needs('later') }),
    awaitingDataset: await api.submit(project),
    blocked: await api.submit(copyingJob(large, running)),
    inReview: await api.submit({ ...countingJob({ steps: 6 }), ...needs('review') }),
  };
  await uploadDataset(api, ids.unfitted);
  const purged = await api.submit(countingJob({ steps: 1 }));

  for (const id of [purged, large, ids.small, ids.usedSecret]) await api.untilJob(id, 'COMPLETED');
  for (const id of [failed, failedWithIt]) await api.untilJob(id, 'FAILED');
  await api.ok('POST', `/jobs/${purged}/purge`);
  await api.untilJob(requeued, 'QUEUED');
  // Started last, or it would hold other jobs for review too.
  await startReleasedWorker(cluster, release, { args: ['--require-approval', ...offers('review')] });
  await api.untilJob(ids.inReview, 'PENDING_REVIEW');
  await until(async () => {
    const workers = await cluster.workers();
    return workers.length === 2 && workers.every(({ jobs }) => jobs.length === 1);
  }, 'the lost worker to be gone, and ended jobs to have left theirs');
  return { ids, purged };
}
