import { type Job, type Processor, Worker, type WorkerOptions } from 'bullmq';
import type { Redis } from './redis.js';

// KEYS: the marker, and then all that may hold a message that is yet to be taken.
const DROP_IDLE_MARKER = `
if redis.call('EXISTS', unpack(KEYS, 2)) == 0 then redis.call('ZREM', KEYS[1], '0') end`;

/**
 * BullMQ wakes its Workers with a marker, which it sets with each message that is added and again with each that is
 * taken. So a Worker of a queue that is nearly always empty looks three more times after every message, and Redis
 * writes to its disk once more. This one goes straight back to waiting, and is woken only if more messages wait.
 */
export class LeanWorker extends Worker {
  private readonly redis: Redis;

  constructor(queue: string, processor: Processor, options: WorkerOptions & { connection: Redis }) {
    super(queue, processor, options);
    this.redis = options.connection;
  }

  protected override async moveToActive(token: string, name?: string): Promise<Job> {
    const { marker = '', wait = '', prioritized = '', delayed = '' } = this.keys;
    const [job] = await Promise.all([
      super.moveToActive(token, name),
      // BullMQ waits for the same promise before it sends, so this goes right behind. A marker that stays does no harm.
      this.backend.client
        .then(() => this.redis.eval(DROP_IDLE_MARKER, 4, marker, wait, prioritized, delayed))
        .catch(() => {}),
    ]);
    // The field is private. It says that the next look is to wait for the marker.
    Object.assign(this, { drained: true });
    return job;
  }
}
