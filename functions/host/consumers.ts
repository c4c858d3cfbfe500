import { AttemptMessage, DispatchMessage, SweepMessage } from '../../shared/contracts/queue-messages.js';
import { type Consumer, consume } from '../../shared/queues/consume.js';
import type { Deps } from '../deps.js';
import { dispatch } from '../events/dispatch.js';
import { result } from '../events/result.js';
import { sweep } from '../events/sweep.js';

/** Binds the event handlers to BullMQ. Results and sweeps get many places, as some may be waiting for a stalled store. */
export function startConsumers(deps: Deps): Consumer[] {
  const { redis, log } = deps;
  return [
    consume({
      redis,
      log,
      queue: 'dispatch',
      message: DispatchMessage,
      concurrency: 2,
      handle: (message) => dispatch(message, deps),
    }),
    consume({
      redis,
      log,
      queue: 'result',
      message: AttemptMessage,
      concurrency: 64,
      handle: (message) => result(message, deps),
    }),
    consume({
      redis,
      log,
      queue: 'sweep',
      message: SweepMessage,
      concurrency: 256,
      handle: (message) => sweep(message, deps),
    }),
  ];
}
