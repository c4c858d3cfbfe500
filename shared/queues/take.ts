import { Job, type Queue } from 'bullmq';
import type { z } from 'zod';
import { randomToken } from '../contracts/ids.js';
import { messageOf, Outage } from '../runtime/errors.js';

/** Taking reads this from the options of the queue, where BullMQ's types allow it only for a Worker. */
export const FOR_TAKING: object = { lockDuration: 30_000 };

/**
 * Takes and completes the messages that wait in a queue, and returns those that are valid. A BullMQ Worker would
 * block on a connection of its own, and one control plane takes from the queues of a thousand workers.
 */
export async function takeAll<Message>(queue: Queue, schema: z.ZodType<Message>): Promise<Message[]> {
  const lock = randomToken();
  const messages: Message[] = [];
  try {
    for (;;) {
      const [stored, id] = await queue.backend.moveToActive(lock);
      if (!stored) return messages;
      const job = Job.fromJSON(queue, stored, id);
      await job.moveToCompleted(null, lock, false);
      const { data } = schema.safeParse(job.data);
      if (data) messages.push(data);
    }
  } catch (error) {
    throw new Outage(`the queue ${queue.name} is unavailable (${messageOf(error)})`);
  }
}
