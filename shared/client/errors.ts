import type { Job } from '../contracts/job.js';
import { Outage, UserError } from '../runtime/errors.js';

/** The API refused a request. */
export class ApiError extends UserError {
  override name = 'ApiError';

  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** The API, or what it depends on, stayed away for longer than the client would wait. */
export class Unreachable extends Outage {
  override name = 'Unreachable';
}

/** The job failed or was cancelled, so it has no result. */
export class JobError extends Error {
  override name = 'JobError';

  constructor(readonly job: Job) {
    super(
      `Job ${job.job_id} ${job.state === 'FAILED' ? 'failed' : 'was cancelled'}${job.error ? `: ${job.error}` : ''}`,
    );
  }
}

/** A download found nothing to unpack. */
export class EmptyOutput extends UserError {
  override name = 'EmptyOutput';
}

/** The client stopped waiting. The work goes on. */
export class WaitTimeout extends Error {
  override name = 'WaitTimeout';
}

/** For `.catch`: gives null in place of a refusal with this status. */
export function nullOnStatus(status: number): (error: unknown) => null {
  return (error) => {
    if (error instanceof ApiError && error.status === status) return null;
    throw error;
  };
}
