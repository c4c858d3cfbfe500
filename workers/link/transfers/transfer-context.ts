import type { Dispatcher } from 'undici';
import type { NetworkSettings } from '../../../shared/config/settings.js';
import type { ControlLink } from '../../../shared/protocol/control-link.js';
import { MessageRefused } from '../../../shared/protocol/failures.js';
import type { Fenced, Task } from '../../../shared/protocol/task.js';
import { Outage } from '../../../shared/runtime/errors.js';
import { outlastOutage } from '../../../shared/runtime/waiting.js';
import { StoreAway, StoreRefused } from '../../../shared/storage/store.js';

/** In each direction, for all of a worker's transfers. One connection seldom fills a long link. */
export const CONNECTIONS = 8;
const MOST_TRIES = 4;

export interface TransferContext {
  task: Task;
  link: ControlLink;
  api: {
    /** Sends the worker's token. */
    open(
      path: string,
      call: { method: 'POST'; body: Buffer; signal: AbortSignal },
    ): Promise<Dispatcher.ResponseData>;
    /** For requests to S3, which must not have that token. */
    dispatcher: Dispatcher;
  };
  settings: NetworkSettings;
}

/** Callers of `get` and `put` know only the errors of a store. */
export function asStoreError(error: unknown): unknown {
  if (error instanceof MessageRefused) return new StoreRefused(error.message);
  if (!(error instanceof Outage) || error instanceof StoreAway) return error;
  return new StoreAway(`the store cannot be reached through the API: ${error.message}`);
}

export function notLeased(status: unknown): Error {
  return status === 'fenced'
    ? new StoreRefused('this attempt is over, and may no longer use the store')
    : new StoreAway('the control plane does not know this attempt yet');
}

/** The fields of a call's reply, if the attempt still has its lease. */
export async function granted<Fields>(call: Promise<Fenced<Fields>>): Promise<Fields> {
  const reply = await call.catch((error) => Promise.reject(asStoreError(error)));
  if (reply.status === 'done') return reply;
  throw notLeased(reply.status);
}

/** Rides out a cut. A longer outage is the caller's to report and to wait for. */
export function retrying<T>(
  work: () => Promise<T>,
  { settings }: TransferContext,
  signal: AbortSignal,
): Promise<T> {
  let failures = 0;
  let givesUpAt: number | undefined;
  return outlastOutage(work, signal, (outage) => {
    signal.throwIfAborted();
    givesUpAt ??= performance.now() + settings.connectTimeoutMs;
    if (++failures === MOST_TRIES || performance.now() > givesUpAt) throw outage;
  });
}
