import { DelayedError, type Job, UnrecoverableError } from 'bullmq';
import type { z } from 'zod';
import { MESSAGE_FORMAT } from '../contracts/queue-messages.js';
import { decodeVersioned } from '../contracts/stored-format.js';
import { messageOf, Outage } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import { jittered } from '../runtime/waiting.js';
import { LeanWorker } from './lean-worker.js';
import { QUEUE_PREFIX } from './names.js';
import { duplicateForConsuming, type Redis } from './redis.js';

export interface Consumer {
  close(): Promise<void>;
}

/** Fails a message without the tries that it has left. Whoever throws it has logged why. */
export class GivenUp extends UnrecoverableError {}

/** Ends the handler, and puts its message back for later. It does not count as a try. */
export async function putOff(job: Job, ms: number): Promise<never> {
  await job.moveToDelayed(Date.now() + Math.ceil(ms), job.token);
  throw new DelayedError();
}

interface Consumption<Message> {
  redis: Redis;
  log: Logger;
  queue: string;
  message: z.ZodType<Message>;
  concurrency: number;
  /** How often a message is taken up again after its handler has died. Default 1. */
  maxStalledCount?: number;
  handle(message: Message, job: Job): Promise<unknown>;
}

/** Runs a handler for each message. One that is bad or fails is logged and shown in Bull Board, and stops nothing. */
export function consume<Message>({
  redis,
  log,
  queue,
  message,
  concurrency,
  maxStalledCount = 1,
  handle,
}: Consumption<Message>): Consumer {
  const connection = duplicateForConsuming(redis);
  const worker = new LeanWorker(
    queue,
    async (job) =>
      handle(decodeVersioned(message, MESSAGE_FORMAT, `A message on the ${queue} queue`, job.data), job),
    {
      connection,
      prefix: QUEUE_PREFIX,
      concurrency,
      maxStalledCount,
      skipVersionCheck: true,
      runRetryDelay: jittered(250),
    },
  );
  worker.on('failed', (job, error) => {
    const level = error instanceof Outage || error instanceof GivenUp ? 'debug' : 'error';
    log[level]({ queue, event: job?.name, cause: messageOf(error) }, 'an event was not handled');
  });
  worker.on('error', (error) => log.debug({ queue, cause: messageOf(error) }, 'the queue is unreachable'));
  return {
    async close() {
      // Without force, this hangs while Redis is frozen. Whatever is cut short, the next sweep repairs.
      await worker.close(true);
      connection.disconnect();
    },
  };
}
