import { z } from 'zod';
import { cacheKeysOf } from './cache-keys.js';
import { CHECKPOINT_ID, FENCE, JOB_ID } from './ids.js';
import { MemberState, Rank } from './members.js';
import { ATTEMPT_OUTCOMES, ERROR_CODES, JOB_STATES, RESUME_VERDICTS } from './states.js';
import { Needs, StoredFile, type Submission } from './submission.js';

// Times are milliseconds on Redis's clock.
const time = z.int().min(0).max(1e13);
const count = z.int().min(0);

/** Models saved outside the output folder. They are stored in a checkpoint's format, under this id. */
export const StoredStrays = z.object({ id: z.string().regex(CHECKPOINT_ID), files: count, bytes: count });
export type StoredStrays = z.infer<typeof StoredStrays>;

export const AttemptState = z.object({
  epoch: count,
  fence: z.string().regex(FENCE),
  worker_id: z.string(),
  incarnation: z.string(),
  /** By rank, if it has more than one. `worker_id` and `incarnation` are then rank 0's. */
  members: z.array(MemberState).optional(),
  /** Which of several members was lost, stalled, could not start or rejected the job. */
  rank_at_fault: Rank.optional(),
  /** The id of its worker's token, if that is a guest's. */
  guest: z.string().optional(),
  /** Which rebuild Redis was on when it was assigned. */
  generation: z.string().optional(),
  started_at: time,
  running_at: time.optional(),
  script_started_at: time.optional(),
  script_exited: z.boolean().optional(),
  script_ended_at: time.optional(),
  /** Its worker's last heartbeat before it was given up as lost. */
  last_seen_at: time.optional(),
  last_checkpoint_at: time.optional(),
  /** When its script last printed or saved. */
  last_output_at: time.optional(),
  /** The longest that its script was silent before it printed or saved again. A first-release worker does not say. */
  longest_silence_ms: count.optional(),
  /** It committed a new save. */
  made_progress: z.boolean().optional(),
  /** It stalled, when its job had been retried this many times. */
  stalled_in_round: count.optional(),
  /** When the script made the last save that was stored. 0 if its checkpoints hold no save of its own. */
  last_saved_at: time.optional(),
  ended_at: time.optional(),
  outcome: z.enum(ATTEMPT_OUTCOMES).optional(),
  reason: z.string().optional(),
  /** Its worker could not start the job, and is not given it again before this time. */
  retry_at: time.optional(),
  /** The version and path of its worker's interpreter. */
  python: z.string().optional(),
  resumed_from: z.string().optional(),
  resumed_saved_at: time.optional(),
  resume: z.enum(RESUME_VERDICTS).optional(),
  resume_warning: z.string().optional(),
  /** With those of the attempts before it. */
  strays: StoredStrays.optional(),
  /** How many lines the log had when it was first claimed. */
  log_base: count.optional(),
  checkpoint_number: count.optional(),
  checkpoint_problem: z.string().optional(),
  /** One on each line. */
  warnings: z.string().optional(),
  /** Its worker has recorded an outcome. */
  reported: z.boolean().optional(),
  /** Which of several members did. */
  reported_by: Rank.optional(),
  /** The kinds of write that were refused. */
  refused: z.record(z.string(), z.boolean()).optional(),
});
export type AttemptState = z.infer<typeof AttemptState>;

export const CheckpointState = z.object({
  id: z.string().regex(CHECKPOINT_ID),
  /** That of its manifest. Absent means 1. */
  format: count.optional(),
  epoch: count,
  created_at: time,
  saved_at: time.optional(),
  /** The epoch of an attempt that started over instead of loading it. It is then kept until the job completes. */
  ignored_by: count.optional(),
  /** Its save may not be whole. The epoch of the attempt that made that save. */
  doubt: count.optional(),
  files: count,
  bytes: count,
  uploaded_bytes: count,
  resumable: z.boolean(),
  /** The checkpoint before it, with its logs brought up to date. It is never resumable. */
  refresh: z.boolean().optional(),
  warnings: z.array(z.string()),
});
export type CheckpointState = z.infer<typeof CheckpointState>;

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const EndFields = z.object({
  error: z.string().optional(),
  error_code: z.enum(ERROR_CODES).optional(),
  exit_code: z.int().optional(),
  /** JSON text. A larger result is in the store, under `result_key`. */
  result: z.string().refine(isJson).optional(),
  result_key: z.string().optional(),
});

/** The fields of a job's hash in Redis. */
export const JobFields = z.object({
  job_id: z.string().regex(JOB_ID),
  order: count,
  /** Rises with every change. 0 until the first. */
  revision: time,
  /** How often it has been retried. */
  round: count.optional(),
  /** The last cancel or retry, so that its repeat is recognised. */
  operation: z.string().optional(),
  updated_at: time,
  queued_at: time,

  request_id: z.string(),
  request_jobs: count,
  idempotency_hash: z.string().optional(),
  owner: z.string().optional(),
  name: z.string().optional(),
  group: z.string().optional(),
  priority: z.int(),
  max_losses: count,
  timeout_ms: count.optional(),
  keep_checkpoints: z.int().min(1),
  needs_secrets: z.boolean().optional(),
  /** Of its environment and inputs. A worker of the first release leaves them out of a record, which costs only a preference. */
  cache_keys: z.string().optional(),
  /** Job ids, separated by commas. */
  depends_on: z
    .string()
    .regex(/^[0-9a-z,]+$/)
    .optional(),
  depends_on_mode: z.enum(['completed', 'ended']).optional(),

  state: z.enum(JOB_STATES),
  awaiting_dataset: z.boolean().optional(),
  dataset: StoredFile.optional(),
  /** A dependency has yet to end. */
  blocked: z.boolean().optional(),
  /** Worker ids, separated by commas. */
  rejected_by: z.string().optional(),

  epoch: count.optional(),
  fence: z.string().regex(FENCE).optional(),
  /** The stage of the lease of the attempt with this fence. Absent if no attempt has one. */
  hold: z.enum(['active', 'closing', 'reclaimable']).optional(),
  run_deadline: time.optional(),
  /** An AttemptOutcome that is recorded but not yet settled. */
  outcome: z
    .object({
      kind: z.enum(['completed', 'failed', 'drained', 'released']),
      reason: z.string().optional(),
      ...EndFields.shape,
    })
    .optional(),
  losses: z.int().optional(),
  lifetime_losses: z.int().optional(),
  lost_at: time.optional(),

  ...EndFields.shape,
  log_lines: count.optional(),
  log_stored: count.optional(),
});

/** All that Redis knows of a job, bar its secrets and its log. */
export const JobSnapshot = JobFields.extend({
  needs: Needs,
  attempts: z.array(AttemptState),
  /** The first is the job's latest. */
  checkpoints: z.array(CheckpointState),
});
export type JobSnapshot = z.infer<typeof JobSnapshot>;

/** What the Lua scripts take for granted. A record that broke it would stop the sweep for every job. */
function isCoherent({
  state,
  hold,
  fence,
  attempts,
  outcome,
  error,
  losses,
  lifetime_losses,
}: JobSnapshot): boolean {
  return (
    (state === 'RUNNING' || state === 'PENDING_REVIEW') === (hold === 'active') &&
    (!hold || (fence !== undefined && attempts.at(-1)?.fence === fence)) &&
    (hold !== 'reclaimable' ||
      (state === 'QUEUED' && losses !== undefined && lifetime_losses !== undefined)) &&
    (!outcome || (hold === 'active' && (outcome.kind !== 'failed' || outcome.error !== undefined))) &&
    (state !== 'FAILED' || error !== undefined)
  );
}

export const STATE_RECORD_FORMAT = 1;

/** A job at one revision, in the store. A purged job's record has no `job`. */
export const StateRecord = z.object({
  format: z.literal(STATE_RECORD_FORMAT),
  job: JobSnapshot.refine(isCoherent, 'contradicts itself').optional(),
});
export type StateRecord = z.infer<typeof StateRecord>;

export type AttemptMember = Omit<MemberState, 'address'>;

/** By rank. An attempt on one node has one. */
export function membersOf({ members, worker_id, incarnation }: AttemptState): AttemptMember[] {
  return members ?? [{ rank: 0, worker_id, incarnation }];
}

export function straysOf({ attempts }: Pick<JobSnapshot, 'attempts'>): StoredStrays | undefined {
  return attempts.findLast(({ strays }) => strays)?.strays;
}

export function submittedAt(job: { order: number }): number {
  return Math.floor(job.order / 1000);
}

export function initialSnapshot({ job_id, order, owner, request, spec }: Submission): JobSnapshot {
  const hasDependencies = spec.depends_on.length > 0;
  return {
    job_id,
    order,
    revision: 0,
    updated_at: submittedAt({ order }),
    queued_at: submittedAt({ order }),
    request_id: request.id,
    request_jobs: request.jobs,
    idempotency_hash: request.idempotency_hash ?? undefined,
    owner: owner ?? undefined,
    name: spec.name ?? undefined,
    group: spec.group ?? undefined,
    priority: spec.priority,
    max_losses: spec.max_worker_losses,
    timeout_ms: spec.attempt_timeout_seconds ? Math.ceil(spec.attempt_timeout_seconds * 1000) : undefined,
    keep_checkpoints: spec.keep_checkpoints,
    cache_keys: cacheKeysOf(spec, owner),
    needs_secrets: spec.secret_names.length > 0,
    depends_on: hasDependencies ? spec.depends_on.join(',') : undefined,
    depends_on_mode: hasDependencies ? spec.depends_on_mode : undefined,
    state: 'QUEUED',
    awaiting_dataset: spec.dataset?.kind === 'upload',
    needs: spec.needs,
    attempts: [],
    checkpoints: [],
  };
}
