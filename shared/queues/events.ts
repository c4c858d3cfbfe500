import { type JobsOptions, Queue } from 'bullmq';
import type { AttemptId } from '../contracts/attempt-report.js';
import { epochOf } from '../contracts/ids.js';
import {
  AssignmentMessage,
  MESSAGE_FORMAT,
  type NoticeMessage,
  type SweepTask,
} from '../contracts/queue-messages.js';
import { messageOf } from '../runtime/errors.js';
import type { Logger } from '../runtime/logger.js';
import { MESSAGES_KEPT_MS, messageIdOf, QUEUE_PREFIX, workerOfQueue, workerQueueName } from './names.js';
import { type Redis, reachRedis } from './redis.js';
import { FOR_TAKING, takeAll } from './take.js';

type Assignment = AttemptId & { rank: number };

/** Sends the messages that wake handlers and workers. Any may be lost, so a failure to send is no error. */
export interface Events {
  dispatch(): Promise<void>;
  /** Whether it was sent. */
  result(attempt: AttemptId): Promise<boolean>;
  sweep(task: SweepTask): Promise<void>;
  assignment(workerId: string, assignment: Assignment): Promise<void>;
  /** Unlike the others, this may not be lost, so it throws. A repeat of a recent notice is dropped. */
  notice(message: Omit<NoticeMessage, 'format'>): Promise<void>;
  /** Empties a joined worker's queue. */
  takeAssignments(workerId: string): Promise<Assignment[]>;
  /** For a worker that has left. A queue that had a message within the hour is left to `clearIdleQueues`. */
  removeWorkerQueue(workerId: string): Promise<void>;
  /** Clears the queues that have had no message for an hour, and removes those of workers that are not alive. */
  clearIdleQueues(isAlive: (workerId: string) => Promise<boolean>): Promise<void>;
}

const REPEATED_TASKS: SweepTask[] = ['stale-recovery', 'upload-expiry', 'clean-up'];
// More than Bull Board shows at once.
const QUEUES_OPEN = 128;
const KEPT: JobsOptions = { removeOnComplete: 20, removeOnFail: 100 };
// The count is an hour of ten jobs a second, with some to spare. It bounds Redis's memory when jobs are quicker.
const KEPT_FOR_AN_HOUR = { age: MESSAGES_KEPT_MS / 1000, count: 40_000 };
// The pauses double from a second, and add up to about an hour.
const RETRIED: JobsOptions = {
  attempts: 13,
  backoff: { type: 'exponential', delay: 1000, jitter: 0.25 },
  removeOnComplete: 500,
  stackTraceLimit: 1,
};
/** Queues by the time of their last assignment or result. BullMQ drops old messages only when a new one ends. */
const LAST_USED = `${QUEUE_PREFIX}s:last-used`;
const CLEARED_AT_ONCE = { queues: 100, messages: 1000 };

// Equal events are merged only within one second, so that an event stuck in a dead handler holds up no later one.
function mergedWithTwins(name: string): JobsOptions {
  return { deduplication: { id: `${name}-${Math.floor(Date.now() / 1000)}`, keepLastIfActive: true } };
}

export class QueueEvents implements Events {
  /** The least recently used comes first, and is closed first: not every control plane hears that a worker has left. */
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

  async dispatch(): Promise<void> {
    await this.send('dispatch', 'dispatch', {}, mergedWithTwins('dispatch'));
  }

  result({ job_id, fence }: AttemptId): Promise<boolean> {
    return this.sendAndKeep('result', 'result', { job_id, fence });
  }

  async sweep(task: SweepTask): Promise<void> {
    // These two may come every second, and would push all others out of Bull Board.
    const kept = (task === 'pools' || task === 'metrics') && { removeOnComplete: true };
    await this.send('sweep', task, { task }, { ...mergedWithTwins(task), ...kept });
  }

  async assignment(workerId: string, { job_id, fence, rank }: Assignment): Promise<void> {
    await this.sendAndKeep(workerQueueName(workerId), 'assignment', { job_id, fence, rank });
  }

  async notice(message: Omit<NoticeMessage, 'format'>): Promise<void> {
    const options = { ...RETRIED, jobId: `notice-${message.notice.id}` };
    await reachRedis(this.redis, () =>
      this.queue('notice').add('notice', { format: MESSAGE_FORMAT, ...message }, options),
    );
  }

  takeAssignments(workerId: string): Promise<Assignment[]> {
    return takeAll(this.queue(workerQueueName(workerId)), AssignmentMessage.omit({ format: true }));
  }

  /** Sets up the repeatable sweeps, unless they are there. Redis loses them with its data, and does not say so. */
  scheduleSweeps(everyMs: number): Promise<void> {
    return reachRedis(this.redis, async () => {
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
    });
  }

  removeWorkerQueue(workerId: string): Promise<void> {
    return reachRedis(this.redis, async () => {
      const name = workerQueueName(workerId);
      if ((await this.redis.zscore(LAST_USED, name)) === null) await this.remove(name);
    });
  }

  clearIdleQueues(isAlive: (workerId: string) => Promise<boolean>): Promise<void> {
    return reachRedis(this.redis, async () => {
      const { queues, messages } = CLEARED_AT_ONCE;
      const idleSince = Date.now() - MESSAGES_KEPT_MS;
      for (const name of await this.redis.zrangebyscore(LAST_USED, 0, idleSince, 'LIMIT', 0, queues)) {
        // First, so that a message that comes meanwhile lists the queue again.
        await this.redis.zrem(LAST_USED, name);
        const workerId = workerOfQueue(name);
        if (workerId && !(await isAlive(workerId))) await this.remove(name);
        // With a minute's grace, for a message that waited before it was handled.
        else while ((await this.queue(name).clean(MESSAGES_KEPT_MS - 60_000, messages)).length === messages);
      }
    });
  }

  /** The queues that still hold assignments or results, the latest first. */
  recentlyUsed(): Promise<string[]> {
    return reachRedis(this.redis, () => this.redis.zrevrange(LAST_USED, 0, -1));
  }

  private async remove(name: string): Promise<void> {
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

  /** An attempt has one result, and one assignment in any worker's queue, so an add that is dropped for its id was a repeat. */
  private async sendAndKeep(queue: string, name: string, data: AttemptId | Assignment): Promise<boolean> {
    const options = {
      jobId: messageIdOf(data.job_id, epochOf(data.fence)),
      removeOnComplete: KEPT_FOR_AN_HOUR,
    };
    const [isSent] = await Promise.all([
      this.send(queue, name, data, options),
      this.redis.zadd(LAST_USED, Date.now(), queue).catch(() => {}),
    ]);
    return isSent;
  }

  private async send(queue: string, name: string, data: object, options?: JobsOptions): Promise<boolean> {
    try {
      await this.queue(queue).add(name, { format: MESSAGE_FORMAT, ...data }, options);
      return true;
    } catch (error) {
      this.log.debug({ queue, cause: messageOf(error) }, 'an event was lost');
      return false;
    }
  }
}
