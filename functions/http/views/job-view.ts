import type { Attempt, Checkpoint, Job } from '../../../shared/contracts/job.js';
import { type AttemptState, type CheckpointState, submittedAt } from '../../../shared/contracts/job-state.js';
import { readResult } from '../../../shared/records/job-result.js';
import { plural } from '../../../shared/runtime/units.js';
import { type LiveWorker, readWorkers } from '../../../shared/state/fleet/read-workers.js';
import type { LiveJob } from '../../../shared/state/jobs/read-jobs.js';
import type { Deps } from '../../deps.js';
import { explainWait } from '../../scheduling/waiting-reason.js';

export function iso(ms: number): string {
  return new Date(ms).toISOString();
}

function isoOrNull(ms: number | undefined): string | null {
  return ms === undefined ? null : iso(ms);
}

export function checkpointView({
  id,
  epoch,
  created_at,
  files,
  bytes,
  uploaded_bytes,
  resumable,
  warnings,
}: CheckpointState): Checkpoint {
  return { id, epoch, created_at: iso(created_at), files, bytes, uploaded_bytes, resumable, warnings };
}

function attemptView(attempt: AttemptState): Attempt {
  return {
    epoch: attempt.epoch,
    worker_id: attempt.worker_id,
    started_at: iso(attempt.started_at),
    script_started_at: isoOrNull(attempt.script_started_at),
    last_checkpoint_at: isoOrNull(attempt.last_checkpoint_at),
    ended_at: isoOrNull(attempt.ended_at),
    outcome: attempt.outcome ?? null,
    reason: attempt.reason ?? null,
    resumed_from: attempt.resumed_from ?? null,
    fenced_writes: Object.keys(attempt.refused ?? {}).length,
  };
}

function isReady(job: LiveJob): boolean {
  return job.state === 'QUEUED' && !job.awaiting_dataset && !job.blocked;
}

function waitingReason(job: LiveJob, workers: LiveWorker[]): string | null {
  if (job.state === 'PENDING_REVIEW') return `waiting for approval on ${job.attempts.at(-1)?.worker_id}`;
  if (job.state !== 'QUEUED') return null;
  if (job.awaiting_dataset) return `waiting for its dataset to be uploaded to /jobs/${job.job_id}/upload`;
  if (job.blocked) {
    const others = job.waits_for_count > 1 ? ` and ${plural(job.waits_for_count - 1, 'other job')}` : '';
    return `waiting for its dependency ${job.waits_for}${others} to ${job.depends_on_mode === 'ended' ? 'end' : 'complete'}`;
  }
  return explainWait({ ...job, rejected_by: job.rejected_by?.split(',') ?? [] }, workers);
}

function warningsOf(job: LiveJob): string[] {
  const warnings = job.attempts.at(-1)?.warnings?.split('\n') ?? [];
  if (job.needs_secrets && !job.has_secrets && job.state !== 'COMPLETED') {
    warnings.push(
      'Its secrets were lost with the data in Redis, so it cannot start another attempt. Submit it again.',
    );
  }
  return warnings;
}

function jobView(job: LiveJob, workers: LiveWorker[], result: unknown): Job {
  const [latest] = job.checkpoints;
  const resumable = job.checkpoints.find((checkpoint) => checkpoint.resumable);
  const attempt = job.attempts.at(-1);
  const attempts = job.attempts.map(attemptView);
  return {
    job_id: job.job_id,
    name: job.name ?? null,
    group: job.group ?? null,
    submitted_by: job.owner ?? null,
    state: job.state,
    priority: job.priority,
    depends_on: job.depends_on?.split(',') ?? [],
    worker_id: job.state === 'QUEUED' ? null : (attempt?.worker_id ?? null),
    epoch: job.epoch ?? null,
    error: job.error ?? null,
    error_code: job.error_code ?? null,
    exit_code: job.exit_code ?? null,
    awaiting_dataset: job.state === 'QUEUED' && Boolean(job.awaiting_dataset),
    waiting_reason: waitingReason(job, workers),
    checkpoint_key: latest?.id ?? null,
    checkpoint: latest ? checkpointView(latest) : null,
    checkpoint_age_seconds: resumable ? Math.max(0, job.read_at - resumable.created_at) / 1000 : null,
    checkpoint_problem: job.state === 'RUNNING' ? (attempt?.checkpoint_problem ?? null) : null,
    warnings: warningsOf(job),
    fenced_writes: attempts.reduce((sum, { fenced_writes }) => sum + fenced_writes, 0),
    attempts,
    log_lines: job.log_lines ?? 0,
    result,
    created_at: iso(submittedAt(job)),
    updated_at: iso(job.updated_at),
  };
}

/** Jobs as the API shows them. */
export async function viewJobs({ redis, store }: Deps, jobs: LiveJob[]): Promise<Job[]> {
  const workers = jobs.some(isReady) ? await readWorkers(redis, 'live') : [];
  return Promise.all(jobs.map(async (job) => jobView(job, workers, await readResult(store, job))));
}

export async function viewJob(deps: Deps, job: LiveJob): Promise<Job> {
  return (await viewJobs(deps, [job]))[0] as Job;
}
