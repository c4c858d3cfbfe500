import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';

interface Numbered {
  incarnation: string;
  present?: { incarnation: string; joined_with?: string };
  fleet_known_ms: number;
  checkpoint_format?: number;
}

const run = scriptBeside<{ worker_id: string }, Numbered>(import.meta.url);

export function newIncarnation(redis: Redis, workerId: string): Promise<Numbered> {
  return run(redis, { worker_id: workerId });
}
