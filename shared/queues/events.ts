import { type JobsOptions, Queue } from 'bullmq';
import type { AttemptId } from '../contracts/attempt-report.js';
import { MESSAGE_FORMAT, type SweepTask } from '../contracts/queue-messages.js';
import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import type { Redis } from '../state/redis.js';
import { QUEUE_PREFIX, workerQueueName } from './names.js';

/** Sends the messages that wake handlers and workers. Any may be lost, so a failure to send is no error. */
export interface Events {
  dispatch(): Promise<void>;
  result(attempt: AttemptId): Promise<void>;
  sweep(task: SweepTask): Promise<void>;
  assignment(workerId: string, attempt: AttemptId): Promise<void>;
  removeWorkerQueue(workerId: string): Promise<void>;
}

const REPEATED_TASKS: SweepTask[] = ['stale-recovery', 'upload-expiry', 'clean-up'];
const KEPT: JobsOptions = { removeOnComplete: 20, removeOnFail: 100 };

// Twins are merged only within one second, so that an event stuck in a dead handler holds up no later one.
function mergedWithTwins(name: string): JobsOptions {
  return { deduplication: { id: `${name}-${Math.floor(Date.now() / 1000)}`, keepLastIfActive: true } };
}

export class QueueEvents implements Events {
  private readonly queues = new Map<string, Queue>();

  constructor(
    private readonly redis: Redis,
    private readonly log: Logger,
  ) {}

  queue(name: string): Queue {
    let queue = this.queues.get(name);
    if (!queue) {
      queue = new Queue(name, {
        connection: this.redis,
        prefix: QUEUE_PREFIX,
        skipWaitingForReady: true,
        skipVersionCheck: true,
        streams: { events: { maxLen: 100 } },
        defaultJobOptions: KEPT,
      });
      // The connection reports its own failures.
      queue.on('error', () => {});
      this.queues.set(name, queue);
    }
    return queue;
  }

  dispatch(): Promise<void> {
    return this.send('dispatch', 'dispatch', {}, mergedWithTwins('dispatch'));
  }

  result({ job_id, fence }: AttemptId): Promise<void> {
    return this.send('result', 'result', { job_id, fence });
  }

  sweep(task: SweepTask): Promise<void> {
    return this.send('sweep', task, { task }, mergedWithTwins(task));
  }

  assignment(workerId: string, { job_id, fence }: AttemptId): Promise<void> {
    return this.send(workerQueueName(workerId), 'assignment', { job_id, fence }, { removeOnComplete: true });
  }

  /** Sets up the repeatable sweeps, unless they are there. Redis loses them with its data, and does not say so. */
  async scheduleSweeps(everyMs: number): Promise<void> {
    const queue = this.queue('sweep');
    const existing = await queue.getJobSchedulers();
    for (const task of REPEATED_TASKS) {
      if (existing.some((scheduler) => scheduler.key === task && scheduler.every === everyMs)) continue;
      const template = { name: task, data: { format: MESSAGE_FORMAT, task }, opts: KEPT };
      await queue.upsertJobScheduler(task, { every: everyMs }, template);
    }
  }

  async removeWorkerQueue(workerId: string): Promise<void> {
    const name = workerQueueName(workerId);
    const queue = this.queue(name);
    this.queues.delete(name);
    await queue.obliterate({ force: true }).finally(() => queue.close());
  }

  private async send(queue: string, name: string, data: object, options?: JobsOptions): Promise<void> {
    try {
      await this.queue(queue).add(name, { format: MESSAGE_FORMAT, ...data }, options);
    } catch (error) {
      this.log.debug({ queue, cause: messageOf(error) }, 'an event was lost');
    }
  }
}
