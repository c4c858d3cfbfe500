import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';

const run = scriptBeside<{ worker_id: string }, { incarnation: string }>(import.meta.url);

export async function newIncarnation(redis: Redis, workerId: string): Promise<string> {
  return (await run(redis, { worker_id: workerId })).incarnation;
}
