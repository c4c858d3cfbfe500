import { type JobsOptions, Queue } from 'bullmq';
import { AttemptId } from '../contracts/attempt-report.js';
import { MESSAGE_FORMAT, type SweepTask } from '../contracts/queue-messages.js';
import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import { QUEUE_PREFIX, workerQueueName } from './names.js';
import type { Redis } from './redis.js';
import { FOR_TAKING, takeAll } from './take.js';

/** Sends the messages that wake handlers and workers. Any may be lost, so a failure to send is no error. */
export interface Events {
  dispatch(): Promise<void>;
  result(attempt: AttemptId): Promise<void>;
  sweep(task: SweepTask): Promise<void>;
  assignment(workerId: string, attempt: AttemptId): Promise<void>;
  /** Empties a joined worker's queue. */
  takeAssignments(workerId: string): Promise<AttemptId[]>;
  removeWorkerQueue(workerId: string): Promise<void>;
}

const REPEATED_TASKS: SweepTask[] = ['stale-recovery', 'upload-expiry', 'clean-up'];
// More than Bull Board shows at once.
const QUEUES_OPEN = 128;
const KEPT: JobsOptions = { removeOnComplete: 20, removeOnFail: 100 };

// Twins are merged only within one second, so that an event stuck in a dead handler holds up no later one.
function mergedWithTwins(name: string): JobsOptions {
  return { deduplication: { id: `${name}-${Math.floor(Date.now() / 1000)}`, keepLastIfActive: true } };
}

export class QueueEvents implements Events {
  /** Those used last come last. Only one control plane hears that a worker has left, so the others go by use. */
  private readonly queues = new Map<string, Queue>();

  constructor(
    private readonly redis: Redis,
    private readonly log: Logger,
  ) {}

  /** For use at once: it is closed when many others have been asked for since. */
  queue(name: string): Queue {
    const queue = this.queues.get(name) ?? this.open(name);
    this.queues.delete(name);
    this.queues.set(name, queue);
    for (const [oldestName, oldest] of this.queues) {
      if (this.queues.size <= QUEUES_OPEN) break;
      this.queues.delete(oldestName);
      // The connection is shared, so this only removes listeners from it, and a message on its way still goes.
      oldest.close().catch(() => {});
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

  takeAssignments(workerId: string): Promise<AttemptId[]> {
    return takeAll(this.queue(workerQueueName(workerId)), AttemptId);
  }

  /** Sets up the repeatable sweeps, unless they are there. Redis loses them with its data, and does not say so. */
  async scheduleSweeps(everyMs: number): Promise<void> {
    const queue = this.queue('sweep');
    const existing = await queue.getJobSchedulers();
    for (const task of REPEATED_TASKS) {
      const scheduler = existing.find(({ key }) => key === task);
      // BullMQ goes by this process's clock. After a step back the next run is far off, and an upsert would keep it.
      if ((scheduler?.next ?? 0) > Date.now() + everyMs * 2) await queue.removeJobScheduler(task);
      else if (scheduler?.every === everyMs) continue;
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

  private open(name: string): Queue {
    const queue = new Queue(name, {
      connection: this.redis,
      prefix: QUEUE_PREFIX,
      skipWaitingForReady: true,
      skipVersionCheck: true,
      streams: { events: { maxLen: 100 } },
      defaultJobOptions: KEPT,
      ...FOR_TAKING,
    });
    // The connection reports its own failures.
    return queue.on('error', () => {});
  }

  private async send(queue: string, name: string, data: object, options?: JobsOptions): Promise<void> {
    try {
      await this.queue(queue).add(name, { format: MESSAGE_FORMAT, ...data }, options);
    } catch (error) {
      this.log.debug({ queue, cause: messageOf(error) }, 'an event was lost');
    }
  }
}
