import {
  AttemptMessage,
  DispatchMessage,
  NoticeMessage,
  SweepMessage,
} from '../../shared/contracts/queue-messages.js';
import { type Consumer, consume, GivenUp, putOff } from '../../shared/queues/consume.js';
import { Outage } from '../../shared/runtime/errors.js';
import type { Deps } from '../deps.js';
import { dispatch } from '../events/dispatch.js';
import { deliverNotice } from '../events/notice.js';
import { result } from '../events/result.js';
import { sweep } from '../events/sweep.js';

/** Binds the event handlers to BullMQ. Many results and sweeps run at once, as some may wait for a stalled store. */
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
      handle: (message, job) => {
        if (job.id?.startsWith(message.job_id)) return result(message, deps);
        // From a worker of the first release. It is sent again under its job's id, and is itself dropped, since
        // its own options would have BullMQ remove all but the last 20 results.
        job.opts.removeOnComplete = true;
        return deps.events.result(message);
      },
    }),
    consume({
      redis,
      log,
      queue: 'sweep',
      message: SweepMessage,
      concurrency: 256,
      handle: (message) => sweep(message, deps),
    }),
    consume({
      redis,
      log,
      queue: 'notice',
      message: NoticeMessage,
      // An address gets one request at a time, so a webhook that hangs takes up only one of these.
      concurrency: 256,
      maxStalledCount: 10,
      async handle(message, job) {
        const isLastTry = job.attemptsMade + 1 >= (job.opts.attempts ?? 1);
        const delivery = await deliverNotice(message, { isLastTry, ageMs: Date.now() - job.timestamp }, deps);
        if (delivery.outcome === 'put_off') return putOff(job, delivery.waitMs);
        if (delivery.outcome === 'retried') throw new Outage(delivery.cause);
        if (delivery.outcome === 'failed') throw new GivenUp(delivery.cause);
        return delivery;
      },
    }),
  ];
}
