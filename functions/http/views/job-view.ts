import type { Attempt, Checkpoint, Job } from '../../../shared/contracts/job.js';
import {
  type AttemptState,
  type CheckpointState,
  straysOf,
  submittedAt,
} from '../../../shared/contracts/job-state.js';
import { messageOf, Outage } from '../../../shared/runtime/errors.js';
import type { Deps } from '../../deps.js';
import { latestOf } from '../../job-metrics/catch-up.js';
import type { Latest } from '../../state/job-metrics/read-latest.js';
import type { LiveJob } from '../../state/jobs/read-jobs.js';
import { readResult } from '../../state/records/job-result.js';
import { unreviewedBy } from './review-view.js';
import { viewWaits, type Wait } from './wait-view.js';

export function iso(ms: number): string {
  return new Date(ms).toISOString();
}

function isoOrNull(ms: number | undefined): string | null {
  return ms === undefined ? null : iso(ms);
}

export function checkpointView(checkpoint: CheckpointState): Checkpoint {
  const { id, epoch, created_at, saved_at, files, bytes, uploaded_bytes, resumable, ignored_by } = checkpoint;
  const ignored = ignored_by
    ? [`Attempt ${ignored_by} ignored it, so it is kept until the job completes.`]
    : [];
  return {
    ...{ id, epoch, created_at: iso(created_at), saved_at: isoOrNull(saved_at) },
    ...{ files, bytes, uploaded_bytes, resumable, refresh: checkpoint.refresh ?? false },
    warnings: [...checkpoint.warnings, ...ignored],
  };
}

/** A worker that was lost too soon, or that is of the first release, gives no verdict. */
function resumeOf({ resume, resumed_from, script_started_at, ended_at }: AttemptState): Attempt['resume'] {
  return resume ?? (resumed_from && script_started_at && ended_at ? 'unknown' : null);
}

function scriptEndOf({
  script_started_at,
  script_ended_at,
  outcome,
  last_seen_at,
}: AttemptState): number | undefined {
  return script_ended_at ?? (script_started_at && outcome === 'lost' ? last_seen_at : undefined);
}

/** A worker of the first release does not date its saves, so the end of the upload must do. */
function lastSaveOf({ last_saved_at, last_checkpoint_at }: AttemptState): number | undefined {
  return (last_saved_at ?? last_checkpoint_at) || undefined;
}

function lastOutputOf({ attempts }: LiveJob): number | undefined {
  const times = attempts.flatMap((attempt) => [attempt.last_output_at ?? 0, lastSaveOf(attempt) ?? 0]);
  return Math.max(0, ...times) || undefined;
}

function attemptView(attempt: AttemptState): Attempt {
  return {
    epoch: attempt.epoch,
    worker_id: attempt.worker_id,
    members: (attempt.members ?? [attempt]).map(({ worker_id }, rank) => ({ rank, worker_id })),
    guest: attempt.guest !== undefined,
    started_at: iso(attempt.started_at),
    script_started_at: isoOrNull(attempt.script_started_at),
    script_ended_at: isoOrNull(scriptEndOf(attempt)),
    last_checkpoint_at: isoOrNull(attempt.last_checkpoint_at),
    last_saved_at: isoOrNull(lastSaveOf(attempt)),
    ended_at: isoOrNull(attempt.ended_at),
    outcome: attempt.outcome ?? null,
    reason: attempt.reason ?? null,
    rank_at_fault: attempt.rank_at_fault ?? null,
    resumed_from: attempt.resumed_from ?? null,
    resumed_saved_at: isoOrNull(attempt.resumed_saved_at),
    resume: resumeOf(attempt),
    fenced_writes: Object.keys(attempt.refused ?? {}).length,
  };
}

function warningsOf(job: LiveJob): string[] {
  // The first start-over names the checkpoint from before any work was thrown away.
  const startOvers = job.attempts.flatMap((attempt) => attempt.resume_warning ?? []);
  const warnings = [
    ...startOvers.filter((_, index) => index === 0 || index === startOvers.length - 1),
    ...(job.attempts.at(-1)?.warnings?.split('\n') ?? []),
  ];
  if (job.needs_secrets && !job.has_secrets && job.state !== 'COMPLETED') {
    warnings.push(
      'Its secrets were lost with the data in Redis, so it cannot start another attempt. Submit it again.',
    );
  }
  return warnings;
}

export function metricsView(
  { log_lines = 0 }: LiveJob,
  latest?: Latest,
): Pick<Job, 'metrics' | 'unread_lines'> {
  return { metrics: latest?.metrics ?? {}, unread_lines: Math.max(0, log_lines - (latest?.read ?? 0)) };
}

interface ShownResult {
  result: unknown;
  warning?: string;
}

/** One job's unreadable result must not hide that job, or the others in a list. */
function withoutResult(error: unknown): ShownResult {
  if (error instanceof Outage) throw error;
  return { result: null, warning: `Its result cannot be read: ${messageOf(error)}` };
}

function jobView(job: LiveJob, wait: Wait, { result, warning }: ShownResult, latestMetrics?: Latest): Job {
  // Callers watch this for a new save, so a refresh of the logs shows only while there is nothing else.
  const latest = job.checkpoints.find(({ refresh }) => !refresh) ?? job.checkpoints[0];
  const resumable = job.checkpoints.find((checkpoint) => checkpoint.resumable);
  const attempt = job.attempts.at(-1);
  const attempts = job.attempts.map(attemptView);
  const strays = straysOf(job);
  return {
    job_id: job.job_id,
    name: job.name ?? null,
    group: job.group ?? null,
    submitted_by: job.owner ?? null,
    state: job.state,
    priority: job.priority,
    depends_on: job.depends_on?.split(',') ?? [],
    nodes: job.needs.nodes ?? 1,
    min_nodes: job.needs.min_nodes ?? null,
    worker_id: job.state === 'QUEUED' ? null : (attempt?.worker_id ?? null),
    epoch: job.epoch ?? null,
    error: job.error ?? null,
    error_code: job.error_code ?? null,
    exit_code: job.exit_code ?? null,
    awaiting_dataset: job.state === 'QUEUED' && Boolean(job.awaiting_dataset),
    ...wait,
    last_output_at: isoOrNull(lastOutputOf(job)),
    unreviewed_by: unreviewedBy(job),
    checkpoint_key: latest?.id ?? null,
    checkpoint: latest ? checkpointView(latest) : null,
    checkpoint_age_seconds: resumable ? Math.max(0, job.read_at - resumable.created_at) / 1000 : null,
    checkpoint_problem: job.state === 'RUNNING' ? (attempt?.checkpoint_problem ?? null) : null,
    strays: strays ? { files: strays.files, bytes: strays.bytes } : null,
    guest_data: job.needs.guest_data !== undefined,
    warnings: [...warningsOf(job), ...(warning ? [warning] : [])],
    fenced_writes: attempts.reduce((sum, { fenced_writes }) => sum + fenced_writes, 0),
    attempts,
    log_lines: job.log_lines ?? 0,
    ...metricsView(job, latestMetrics),
    result,
    created_at: iso(submittedAt(job)),
    updated_at: iso(job.updated_at),
  };
}

interface ViewOptions {
  /** Throws in place of showing a warning, for a caller that would take null for the job's result. */
  needsResult?: boolean;
}

/** Jobs as the API shows them. */
export async function viewJobs(
  deps: Deps,
  jobs: LiveJob[],
  { needsResult }: ViewOptions = {},
): Promise<Job[]> {
  const [waitOf, latest] = await Promise.all([viewWaits(deps, jobs), latestOf(deps, jobs)]);
  const resultOf = (job: LiveJob): Promise<ShownResult> =>
    readResult(deps.store, job).then((result) => ({ result }), needsResult ? undefined : withoutResult);
  return Promise.all(
    jobs.map(async (job) => jobView(job, waitOf(job), await resultOf(job), latest.get(job.job_id))),
  );
}

export async function viewJob(deps: Deps, job: LiveJob, options?: ViewOptions): Promise<Job> {
  return (await viewJobs(deps, [job], options))[0] as Job;
}
