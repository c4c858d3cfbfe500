import pLimit from 'p-limit';
import type { JobSnapshot } from '../../shared/contracts/job-state.js';
import { hasEnded } from '../../shared/contracts/states.js';
import { withinTime } from '../../shared/runtime/waiting.js';
import type { Deps } from '../deps.js';
import { type Latest, readLatest } from '../state/job-metrics/read-latest.js';
import { readProgress } from '../state/job-metrics/read-progress.js';
import { hurried, type Pace, unhurried } from './pace.js';
import { type InHand, readStep } from './read-step.js';

type Reading = Pick<Deps, 'redis' | 'store' | 'closing'>;

/** When a caller stops waiting, by `performance.now()`; or sooner, if the signal aborts. */
export interface Patience {
  endsAt: number;
  signal?: AbortSignal;
}

const JOBS_AT_ONCE = 8;
const FEW_LINES = 2000;
const LATEST_PATIENCE_MS = 1000;

class OutOfPatience extends Error {}

/** Callers in one process share a step, so that many open pages cost no more than one. */
const underWay = new Map<string, Promise<void>>();

export function sharedStep(deps: Reading, jobId: string, pace: Pace, inHand?: InHand): Promise<void> {
  const step =
    underWay.get(jobId) ??
    readStep(deps, jobId, pace, deps.closing, inHand).finally(() => underWay.delete(jobId));
  underWay.set(jobId, step);
  return step;
}

/** Reads the lines that the job's log had when `job` was read, as far as the caller's patience goes. */
export async function catchUp(deps: Reading, job: JobSnapshot, { endsAt, signal }: Patience): Promise<void> {
  const { job_id, state, log_lines = 0 } = job;
  while (performance.now() < endsAt && !signal?.aborted) {
    const progress = await readProgress(deps.redis, job_id);
    if (!progress || progress.read >= Math.min(log_lines, progress.lines)) return;
    const step = sharedStep(deps, job_id, hasEnded(state) ? hurried : unhurried, { progress });
    try {
      await withinTime(step, endsAt - performance.now(), 'The log is long', OutOfPatience);
    } catch (error) {
      if (error instanceof OutOfPatience) return;
      throw error;
    }
  }
}

/** For a tail that is about to leave Redis: reading it now saves fetching it from the store. Never fails. */
export async function readFewLines(deps: Reading, jobId: string, inHand: InHand): Promise<void> {
  const unread = inHand.progress ? inHand.progress.lines - inHand.progress.read : 0;
  // The sweep tries again, and reports the cause.
  if (unread > 0 && unread <= FEW_LINES) await sharedStep(deps, jobId, hurried, inHand).catch(() => {});
}

/**
 * The latest metrics of jobs. Those of an ended job are taken for final, so its unread lines get up to a second.
 * Whatever goes wrong with that, the caller gets what there is, and the sweep goes on.
 */
export async function latestOf(deps: Reading, jobs: JobSnapshot[]): Promise<Map<string, Latest>> {
  const ids = jobs.filter(({ log_lines }) => log_lines).map(({ job_id }) => job_id);
  const latest = await readLatest(deps.redis, ids);
  const behind = jobs.filter(
    ({ job_id, state, log_lines = 0 }) => hasEnded(state) && (latest.get(job_id)?.read ?? 0) < log_lines,
  );
  if (behind.length === 0) return latest;
  const patience = { endsAt: performance.now() + LATEST_PATIENCE_MS };
  await pLimit(JOBS_AT_ONCE).map(behind, (job) => catchUp(deps, job, patience).catch(() => {}));
  return readLatest(deps.redis, ids);
}
