import { BadFormat, NewerFormat } from '../../shared/contracts/stored-format.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { readSubmission } from '../../shared/records/job-records.js';
import { outlastOutage } from '../../shared/runtime/waiting.js';
import { ObjectMissing, StoreRefused } from '../../shared/storage/store.js';
import type { AttemptHost } from './attempt-host.js';
import { JobFailure, WorkerFault } from './failures.js';

export function blame(error: unknown, what: string): unknown {
  if (error instanceof ObjectMissing || error instanceof BadFormat)
    return new JobFailure('input_lost', `input lost: ${what}: ${error.message}`);
  return error instanceof StoreRefused || error instanceof NewerFormat
    ? new WorkerFault(error.message)
    : error;
}

/** If the store stays away, the job goes back in the queue: it may be only this worker that is cut off. */
export async function readSpec(
  { store, settings }: AttemptHost,
  jobId: string,
  signal: AbortSignal,
): Promise<JobSpec> {
  const patienceEnds = performance.now() + settings.connectTimeoutMs;
  try {
    const { spec } = await outlastOutage(
      () => readSubmission(store, jobId, signal),
      signal,
      (outage) => {
        if (performance.now() > patienceEnds) throw new WorkerFault(outage.message);
      },
    );
    return spec;
  } catch (error) {
    throw blame(error, "the job's request");
  }
}

export function requireSecrets(
  spec: JobSpec,
  secrets: Record<string, string> | undefined,
): Record<string, string> {
  if (secrets || spec.secret_names.length === 0) return secrets ?? {};
  const why = 'Redis lost its data, and secrets are never written to the store. Submit the job again.';
  throw new JobFailure('input_lost', `input lost: the secrets ${spec.secret_names.join(', ')}: ${why}`);
}
