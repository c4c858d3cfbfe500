import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import { PREEMPTED } from '../../../shared/contracts/user.js';
import type { Redis } from '../../../shared/queues/redis.js';
import { luaList, scriptBeside } from '../script.js';

export interface RunningJob extends AttemptId {
  /** By rank. */
  worker_ids: [string, ...string[]];
  owner: string;
  /** On all its nodes. */
  gpus: number;
  /** Since it was given to the worker. */
  ran_ms: number;
  /** How long its script has run since the last save that was stored. */
  unsaved_ms: number;
  /** In this attempt. */
  has_saved: boolean;
  /** How many attempts in a row before this one were pre-empted with nothing saved. */
  fruitless: number;
  /** It is being pre-empted. */
  is_asked: boolean;
}

const run = scriptBeside<
  { state: string; preempted: string; after?: string },
  { jobs: RunningJob[]; after?: string }
>(import.meta.url);

export async function readRunning(redis: Redis): Promise<RunningJob[]> {
  const found = new Map<string, RunningJob>();
  // In the order in which a job passes through them, so that none is missed on its way.
  for (const state of ['PENDING_REVIEW', 'RUNNING']) {
    let after: string | undefined;
    do {
      const page = await run(redis, { state, preempted: PREEMPTED, after });
      for (const job of luaList(page.jobs)) found.set(job.job_id, job);
      after = page.after;
    } while (after);
  }
  return [...found.values()];
}
