import type { Needs } from '../../../shared/contracts/submission.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

interface RawJob {
  job_id: string;
  order: string;
  priority: number;
  epoch: number;
  queued_at: number;
}

/** Ready jobs with the same needs, best first. */
export interface Line {
  name: string;
  needs: Needs;
  rejected_by: string[];
  length: number;
  /** Only the first few. */
  jobs: { job_id: string; order: number; priority: number; epoch: number; waited_ms: number }[];
}

const run = scriptBeside<
  { jobs_each: number; after?: string; line?: string },
  { now: number; lines: { line: string; needs: string; length: number; jobs: RawJob[] }[]; after?: string }
>(import.meta.url);

/** Every line, or only the one named. */
export async function readLines(redis: Redis, jobsEach: number, only?: string): Promise<Line[]> {
  const lines: Line[] = [];
  let after: string | undefined;
  do {
    const page = await run(redis, { jobs_each: jobsEach, after, line: only });
    for (const { line, needs, length, jobs } of luaList(page.lines)) {
      lines.push({
        name: line,
        needs: JSON.parse(needs),
        rejected_by: line.split(/[:,]/).slice(1).filter(Boolean),
        length,
        jobs: jobs.map(({ queued_at, ...job }) => ({
          ...job,
          order: Number(job.order),
          waited_ms: page.now - queued_at,
        })),
      });
    }
    after = page.after;
  } while (after);
  return lines;
}
