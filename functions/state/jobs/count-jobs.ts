import type { StateCounts } from '../../../shared/contracts/job.js';
import { JOB_STATES } from '../../../shared/contracts/states.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { scriptBeside } from '../script.js';

const run = scriptBeside<
  { states: readonly string[]; group?: string; owner?: string | null },
  { counts: number[] }
>(import.meta.url);

export async function countJobs(
  redis: Redis,
  of?: { group: string; owner: string | null },
): Promise<StateCounts> {
  const { counts } = await run(redis, { states: JOB_STATES, ...of });
  return Object.fromEntries(JOB_STATES.map((state, index) => [state, counts[index]])) as StateCounts;
}
