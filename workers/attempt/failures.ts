import type { ErrorCode } from '../../shared/contracts/states.js';

/** The job cannot succeed on any worker. The message becomes its error. */
export class JobFailure extends Error {
  override name = 'JobFailure';

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly exitCode?: number,
  ) {
    super(message);
  }
}

/** This worker is at fault. It releases the job uncharged and sets itself aside with the message. */
export class WorkerFault extends Error {
  override name = 'WorkerFault';
}

/** Nobody is at fault, but the job cannot start here now. It goes back in the queue uncharged. */
export class CannotStartYet extends Error {
  override name = 'CannotStartYet';
}
