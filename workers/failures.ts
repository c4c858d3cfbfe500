import type { ErrorCode } from '../shared/contracts/states.js';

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

/**
 * The worker is well, but the job cannot start here now, and goes back in the queue. With a `code` the cause may lie
 * in the job: it then backs off, and fails with that code if this keeps happening.
 */
export class CannotStartYet extends Error {
  override name = 'CannotStartYet';

  constructor(
    message: string,
    readonly code?: ErrorCode,
    /** The checkpoint that the next attempt is to resume from. */
    readonly fallBackTo?: string,
  ) {
    super(message);
  }
}

/** One of the job's GPUs is broken. The job moves, and the worker goes on with its other GPUs. */
export class GpuFault extends Error {
  override name = 'GpuFault';

  constructor(
    message: string,
    /** The job may then be the cause, so this counts as a lost worker, of which it survives only a few. */
    readonly whileInUse: boolean,
  ) {
    super(message);
  }
}
