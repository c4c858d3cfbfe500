import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

export type DeadlineKind = 'lease' | 'review' | 'run' | 'upload' | 'back-off';

interface Expired {
  checked: number;
  /** The jobs that changed. */
  job_ids: string[];
}

const run = scriptBeside<{ kind: DeadlineKind }, Expired>(import.meta.url);

export async function expireDeadlines(redis: Redis, kind: DeadlineKind): Promise<Expired> {
  const { checked, job_ids } = await run(redis, { kind });
  return { checked, job_ids: luaList(job_ids) };
}
