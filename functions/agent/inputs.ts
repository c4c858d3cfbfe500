import { leftoverOf } from '../../shared/contracts/leftovers.js';
import type { Dependency } from '../../shared/protocol/calls.js';
import { MessageRefused } from '../../shared/protocol/failures.js';
import type { Assignment } from '../../shared/protocol/task.js';
import type { Deps } from '../deps.js';
import { pinCheckpoint } from '../state/jobs/pin-checkpoint.js';
import { readJob } from '../state/jobs/read-jobs.js';
import { PIN_MS } from '../state/records/checkpoint-pin.js';
import { readSubmission } from '../state/records/job-records.js';
import { readResult } from '../state/records/job-result.js';
import { readerOf, readOutputs } from '../state/transfers/read-outputs.js';
import type { Handler } from './authority/context.js';
import { whileLeased } from './authority/while-leased.js';

const PURGED: Dependency = {
  ...{ name: null, state: null, trainingConfig: '{}', result: null },
  ...{ checkpointId: null, leftover: null },
};

function requireDependency(dependsOn: string[], jobId: string): void {
  if (!dependsOn.includes(jobId)) throw new MessageRefused(`the job does not depend on ${jobId}`);
}

async function describeAndPin(
  task: Assignment,
  job_id: string,
  { redis, store }: Deps,
): Promise<Dependency | null> {
  for (;;) {
    const job = await readJob(redis, job_id);
    if (!job) return PURGED;
    const mark = job.needs.guest_data;
    if (mark && ![mark, '*'].includes((await readJob(redis, task.job_id))?.needs.guest_data ?? ''))
      return null;
    const [latest] = job.checkpoints;
    const pin = latest && { job_id, checkpoint_id: latest.id, reader: readerOf(task), for_ms: PIN_MS };
    // The dependency was retried since it was read, and has a later checkpoint by now.
    if (pin && (await pinCheckpoint(redis, pin)).status === 'gone') continue;
    const [{ spec }, result] = await Promise.all([readSubmission(store, job_id), readResult(store, job)]);
    const lastWhole = job.checkpoints.find(({ resumable }) => resumable);
    return {
      name: job.name ?? null,
      state: job.state,
      trainingConfig: spec.training_config,
      result,
      checkpointId: latest?.id ?? null,
      leftover: leftoverOf(job, latest, lastWhole),
      guestData: mark !== undefined,
    };
  }
}

/** Reads the store each time. That shows, before a script starts, that the store answers and is the right one. */
export const request: Handler<'request'> = ({ task }, { deps, signal }) => {
  const reading = readSubmission(deps.store, task.job_id, signal);
  // The read runs beside the check of the lease, and nobody awaits it if that check fails.
  reading.catch(() => {});
  return whileLeased(task, deps, async () => ({ spec: (await reading).spec }));
};

export const dependency: Handler<'dependency'> = ({ task, job_id }, { deps }) =>
  whileLeased(task, deps, async ({ dependsOn }) => {
    requireDependency(dependsOn, job_id);
    return { dependency: await describeAndPin(task, job_id, deps) };
  });

export const pin: Handler<'pin'> = ({ task, job_id, checkpoint_id, keep }, { deps }) =>
  whileLeased(task, deps, async ({ dependsOn }) => {
    requireDependency(dependsOn, job_id);
    // A pin lets the attempt read the checkpoint, so it gets none on an older one.
    if (keep && !(await readOutputs(deps.redis, job_id, readerOf(task))).includes(checkpoint_id)) return {};
    await pinCheckpoint(deps.redis, {
      job_id,
      checkpoint_id,
      reader: readerOf(task),
      for_ms: keep ? PIN_MS : 0,
    });
    return {};
  });
