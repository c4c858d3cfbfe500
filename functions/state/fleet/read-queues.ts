import type { Needs } from '../../../shared/contracts/submission.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

type RawJob = [
  member: string,
  priority: string,
  epoch: string | false,
  queuedAt: string,
  owner: string | false,
  cacheKeys: string | false,
];

/** Ready jobs with the same needs, best first. */
export interface JobQueue {
  name: string;
  needs: Needs;
  rejected_by: string[];
  length: number;
  /** Only the first few. */
  jobs: {
    job_id: string;
    order: number;
    priority: number;
    epoch: number;
    waited_ms: number;
    owner?: string;
    cache_keys?: string;
  }[];
}

const run = scriptBeside<
  { jobs_each: number; after?: string; queue?: string },
  { now: number; names: string[]; needs: string[]; lengths: number[]; jobs: RawJob[][]; after?: string }
>(import.meta.url);

const MOST_JOBS_PER_QUEUE = 100;

function decodeJob(
  [member, priority, epoch, queuedAt, owner, cacheKeys]: RawJob,
  now: number,
): JobQueue['jobs'][number] {
  const [order, job_id = ''] = member.split(':');
  return {
    job_id,
    order: Number(order),
    priority: Number(priority),
    epoch: Number(epoch),
    waited_ms: now - Number(queuedAt),
    owner: owner || undefined,
    cache_keys: cacheKeys || undefined,
  };
}

/** Every queue, or only the one named. */
export async function readQueues(redis: Redis, jobsEach: number, only?: string): Promise<JobQueue[]> {
  const queues: JobQueue[] = [];
  let after: string | undefined;
  do {
    const page = await run(redis, { jobs_each: jobsEach, after, queue: only });
    for (const [index, name] of luaList(page.names).entries()) {
      const length = page.lengths[index];
      if (!length) continue;
      queues.push({
        name,
        needs: JSON.parse(page.needs[index] as string),
        rejected_by: name.split(/[:,]/).slice(1).filter(Boolean),
        length,
        jobs: (page.jobs[index] as RawJob[]).map((job) => decodeJob(job, page.now)),
      });
    }
    after = page.after;
  } while (after);
  return queues;
}

/** The same queues, each with as many of its jobs as are wanted, up to a limit. */
export async function readFurther(
  redis: Redis,
  queues: JobQueue[],
  wanted: (queue: JobQueue) => number,
): Promise<JobQueue[]> {
  const further = new Map<JobQueue, Promise<JobQueue[]>>();
  for (const queue of queues) {
    const jobs = Math.min(wanted(queue), queue.length, MOST_JOBS_PER_QUEUE);
    if (jobs > queue.jobs.length) further.set(queue, readQueues(redis, jobs, queue.name));
  }
  return [...queues.filter((queue) => !further.has(queue)), ...(await Promise.all(further.values())).flat()];
}
