import type { JobHandle } from '../../../shared/client/job-handle.js';
import type { Attempt, Job } from '../../../shared/contracts/job.js';
import { hasEnded, KILLED_FOR_TEST } from '../../../shared/contracts/states.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { pause } from '../../../shared/runtime/waiting.js';
import { explainWaits } from '../follow.js';
import { printLog } from '../log-printer.js';
import type { Plan } from '../requests/plan.js';
import { harmless, note, paint, print, printJson } from '../terminal.js';

const SAVE_WITHIN_SECONDS = 10;
const GIVE_UP_AFTER_SECONDS = 600;
const LOOK_EVERY_MS = 250;
/** A script can read its save and then fail on it, so it is watched until it saves again, or for this long. */
const PROBATION_MS = 30_000;

export function isResumeTest({ jobs }: Plan): boolean {
  return jobs.some(({ request }) => request.test_resume === true);
}

/** Makes the one job of the plan give a verdict in minutes. */
export function prepareResumeTest({ jobs }: Plan): void {
  const [job, another] = jobs;
  if (!job || another) throw new UserError(`--test-resume tries one job, and this makes ${jobs.length}.`);
  job.request.checkpoint_interval_seconds ??= SAVE_WITHIN_SECONDS;
  job.request.attempt_timeout_seconds ??= GIVE_UP_AFTER_SECONDS;
}

function attemptAfterKill({ attempts }: Job): Attempt | undefined {
  const killed = attempts.findIndex(({ reason }) => reason === KILLED_FOR_TEST);
  return killed < 0
    ? undefined
    : attempts.slice(killed + 1).findLast(({ script_started_at }) => script_started_at);
}

async function untilDecided(handle: JobHandle): Promise<Job> {
  let judgedAt: number | undefined;
  for (; ; await pause(LOOK_EVERY_MS)) {
    const job = await handle.status();
    const attempt = attemptAfterKill(job);
    if (hasEnded(job.state) || attempt?.resume === 'started_over') return job;
    if (!attempt?.resume) continue;
    judgedAt ??= performance.now();
    const hasSavedAgain = attempt.resume === 'loaded' && attempt.last_saved_at;
    if (hasSavedAgain || performance.now() - judgedAt >= PROBATION_MS) return job;
  }
}

/** Undefined if it passed. */
function whyItFailed(job: Job): string | undefined {
  const attempt = attemptAfterKill(job);
  if (attempt?.resume === 'started_over') return 'The script did not resume: it started over.';
  if (job.state === 'CANCELLED') return 'The test was cancelled.';
  if (job.state === 'COMPLETED' && !attempt)
    return 'The script completed before it had saved anything into its output folder to resume from, so nothing was tested.';
  if (job.attempts.at(-1)?.outcome === 'timed_out' && !attempt)
    return 'The script saved nothing into its output folder in time. For the test, make it save sooner, or raise --attempt-timeout-seconds.';
  if (job.state === 'FAILED')
    return `The script failed ${attempt ? 'after' : 'before'} it was killed and started again: ${job.error}`;
  return attempt?.resume === 'loaded' ? undefined : 'Baton could not see the script resume.';
}

/** Follows a job with `test_resume` until it has shown whether it resumes, and ends it. Gives the exit status. */
export async function followResumeTest(handle: JobHandle, json: boolean | undefined): Promise<number> {
  const decided = new AbortController();
  void explainWaits(handle, decided.signal);
  const decideAndEnd = async (): Promise<Job> => {
    const job = await untilDecided(handle).finally(() => decided.abort());
    // It may have ended by itself meanwhile.
    if (!hasEnded(job.state)) await handle.cancel().catch(() => handle.wait());
    return job;
  };
  const [job] = await Promise.all([decideAndEnd(), printLog(handle.logs(), { aside: json })]);
  const failure = whyItFailed(job);
  const verdict = failure ?? 'The script resumed: it loaded its save after it was killed, and went on.';
  if (json) {
    const resume = attemptAfterKill(job)?.resume ?? null;
    printJson({ job_id: job.job_id, passed: !failure, resume, verdict, warnings: job.warnings });
  } else {
    print(paint(failure ? 'red' : 'green', harmless(verdict)));
    for (const warning of job.warnings) print(harmless(warning));
    if (!failure) note('The test is over. Run it without --test-resume for the real thing.');
  }
  return failure ? 1 : 0;
}
