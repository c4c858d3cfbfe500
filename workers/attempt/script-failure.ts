import type { CheckpointState } from '../../shared/contracts/job-state.js';
import type { ClaimedJob } from '../../shared/protocol/calls.js';
import type { AttemptContext } from './context/attempt-context.js';
import { resumeCandidates } from './resume/candidates.js';

const IMPORT_FAILED = /\b(ModuleNotFoundError|ImportError): |: No module named /;

/** If an import failed on another Python than the job last ran with, a sentence that says so. */
export function interpreterHint({ host, claimed, facts, log }: AttemptContext): string | undefined {
  const last = claimed.job.attempts.findLast(
    ({ script_started_at, outcome }) => script_started_at && outcome && outcome !== 'failed',
  );
  if (!last || !IMPORT_FAILED.test(log.endOfStderr())) return undefined;
  if (last.worker_id === host.workerId && (last.python ?? facts.python) === facts.python) return undefined;
  return (
    `\nThe interpreter differs from the last attempt's: ${facts.python} on ${host.workerId}, and before that ` +
    `${last.python ?? 'the Python'} on ${last.worker_id}. Install the module there, or list it in the job's requirements.`
  );
}

/** The checkpoint that a job resumed from, and those before it. That of `resume_from` is not among them. */
function fromResumed(job: ClaimedJob, resumedFrom: string): CheckpointState[] {
  const candidates = resumeCandidates(job);
  const at = candidates.findIndex(({ id }) => id === resumedFrom);
  return at < 0 ? [] : candidates.slice(at);
}

/** If the save that was resumed from is in doubt, the newest checkpoint with an earlier one. */
export function fallbackFrom(job: ClaimedJob, resumedFrom: string): string | undefined {
  const [resumed, ...before] = fromResumed(job, resumedFrom);
  return resumed?.doubt ? before.find(({ doubt }) => doubt !== resumed.doubt)?.id : undefined;
}

export function retryHint(job: ClaimedJob, resumedFrom: string): string {
  const [, before] = fromResumed(job, resumedFrom);
  const remedy = before
    ? `retry from the checkpoint before: baton retry ${job.job_id} --checkpoint ${before.id}`
    : 'submit the job again: there is no checkpoint before it to retry from.';
  return `\nIt had resumed from checkpoint ${resumedFrom} and saved nothing since. If that checkpoint is the cause, ${remedy}`;
}
