import { BadFormat, NewerFormat } from '../../shared/contracts/stored-format.js';
import type { JobSpec } from '../../shared/contracts/submission.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { ObjectMissing, StoreAway, StoreRefused } from '../../shared/storage/store.js';
import { CannotStartYet, JobFailure, WorkerFault } from '../failures.js';
import type { AttemptContext } from './context/attempt-context.js';
import type { AttemptHost } from './host/attempt-host.js';

/** Whose fault it is that a record cannot be read. It is the job's only if this worker can read the right store. */
export async function blame(
  { storeAccess, pass }: AttemptHost,
  error: unknown,
  what: string,
): Promise<unknown> {
  const isLost = error instanceof ObjectMissing || error instanceof BadFormat;
  if (!isLost && !(error instanceof StoreRefused || error instanceof NewerFormat)) return error;
  const fault = await storeAccess.check(pass).then(() => null, messageOf);
  if (fault) return new WorkerFault(fault);
  const message = `${what}: ${error.message}`;
  return isLost
    ? new JobFailure('input_lost', `input lost: ${message}`)
    : new CannotStartYet(`cannot read ${message}`, 'input_lost');
}

/** If the store stays away, the job goes back in the queue: it may be only this worker that is cut off. */
export async function readSpec({ host, calls }: AttemptContext, signal: AbortSignal): Promise<JobSpec> {
  const patienceEnds = performance.now() + host.settings.connectTimeoutMs;
  try {
    const { spec } = await calls.make(
      async (task) => {
        await host.storeAccess.checkForAttempt?.();
        return host.link.request({ task }, signal);
      },
      signal,
      (outage) => {
        if (outage instanceof StoreAway && performance.now() > patienceEnds)
          throw new WorkerFault(outage.message);
      },
    );
    return spec;
  } catch (error) {
    throw await blame(host, error, "the job's request");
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
