import pLimit from 'p-limit';
import { readJob } from '../../functions/state/jobs/read-jobs.js';
import { holdCheckpoint } from '../../functions/state/records/checkpoint-pin.js';
import { type Backends, readSubmission } from '../../functions/state/records/job-records.js';
import { readResult } from '../../functions/state/records/job-result.js';
import { leftoverOf } from '../../shared/contracts/leftovers.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { outlastOutage, pause } from '../../shared/runtime/waiting.js';
import { CannotStartYet } from '../failures.js';
import type { Dependency } from '../inputs/dependencies.js';
import type { AttemptHost } from './attempt-host.js';
import { blame } from './job-inputs.js';

const DEPENDENCY_PAUSE_MS = 1000;

async function describeDependency(
  backends: Backends,
  jobId: string,
  keep: (release: () => void) => void,
): Promise<Dependency> {
  for (;;) {
    const job = await readJob(backends.redis, jobId);
    if (!job)
      return { jobId, name: null, state: null, trainingConfig: '{}', result: null, checkpointId: null };
    const checkpointId = job.checkpoints[0]?.id ?? null;
    const release = checkpointId ? await holdCheckpoint(backends.redis, jobId, checkpointId) : () => {};
    // It was retried, and has moved on to a later checkpoint.
    if (!release) continue;
    keep(release);
    const [{ spec }, result] = await Promise.all([
      readSubmission(backends.store, jobId),
      readResult(backends.store, job),
    ]);
    return {
      jobId,
      name: job.name ?? null,
      state: job.state,
      trainingConfig: spec.training_config,
      result,
      checkpointId,
      leftover: leftoverOf(
        job,
        job.checkpoints[0],
        job.checkpoints.find(({ resumable }) => resumable),
      ),
    };
  }
}

/** A loss of Redis's data can undo a completion that this job was started on. Its output is then not the final one. */
async function requireCompleted(
  spec: JobSpec,
  dependencies: Dependency[],
  signal: AbortSignal,
): Promise<void> {
  const behind = dependencies.find(({ state }) => state !== null && state !== 'COMPLETED');
  if (!behind || spec.depends_on_mode === 'ended') return;
  // The job may well be given straight back to this worker.
  await pause(DEPENDENCY_PAUSE_MS, signal);
  throw new CannotStartYet(`job ${behind.jobId}, which it depends on, has not completed`);
}

/** Calls `use` while the dependencies' outputs are safe from the sweep. */
export async function withDependencies<T>(
  host: AttemptHost,
  spec: JobSpec,
  signal: AbortSignal,
  use: (dependencies: Dependency[]) => Promise<T>,
): Promise<T> {
  const releases: (() => void)[] = [];
  let over = false;
  const keep = (release: () => void): void => (over ? release() : void releases.push(release));
  try {
    const dependencies = await pLimit(8).map(spec.depends_on, (jobId) =>
      outlastOutage(() => describeDependency(host, jobId, keep), signal).catch(async (error) => {
        throw await blame(host, error, `the output of job ${jobId}, which must be run again`, signal);
      }),
    );
    await requireCompleted(spec, dependencies, signal);
    return await use(dependencies);
  } finally {
    over = true;
    for (const release of releases) release();
  }
}
