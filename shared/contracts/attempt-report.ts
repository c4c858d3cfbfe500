// What a worker tells of its attempts. A worker may be a stranger's, so every value has a bound.
import { z } from 'zod';
import { KIB } from '../runtime/units.js';
import { CHECKPOINT_FORMAT } from './abilities.js';
import { CHECKPOINT_ID, FENCE, JOB_ID } from './ids.js';
import { isJson } from './job-state.js';
import { type MemberState, Rank, Unreachable } from './members.js';
import { MOST_NODES } from './node-limit.js';
import { ERROR_CODES, RESUME_VERDICTS } from './states.js';

/** A larger result is put in the store. */
export const RESULT_IN_REDIS_BYTES = KIB;

// Lua's JSON keeps 14 digits.
export const count = z.int().min(0).max(1e13);
const checkpointId = z.string().max(48).regex(CHECKPOINT_ID);

/** Text for people. It is cut rather than refused, since a long message must not cost a job its outcome. */
export function textUpTo(length: number): z.ZodType<string, string> {
  return z.string().overwrite((text) => (text.length > length ? `${text.slice(0, length - 1)}…` : text));
}

const sentence = textUpTo(4 * KIB);
const warnings = z.array(sentence).overwrite((all) => all.slice(0, 16));

export const AttemptId = z.object({
  job_id: z.string().regex(JOB_ID),
  fence: z.string().max(24).regex(FENCE),
});
export type AttemptId = z.infer<typeof AttemptId>;

/** A checkpoint whose packs and manifest are in the store, ready to be committed. */
export const CheckpointReport = z.object({
  id: checkpointId,
  /** That of its manifest. Absent means 1. */
  format: z.int().min(1).max(CHECKPOINT_FORMAT).optional(),
  files: count,
  bytes: count,
  uploaded_bytes: count,
  resumable: z.boolean(),
  /** A refresh: the checkpoint before it, with its logs brought up to date. It is never resumable. */
  refresh: z.boolean().optional(),
  /** Its save may not be whole. The epoch of the attempt that made that save. */
  doubt: count.optional(),
  warnings,
  /** Something other than a log changed since its parent. That resets the job's count of lost workers. */
  new_save: z.boolean(),
  /** The age of its save, since the worker's clock is not Redis's. Absent if it holds none that its parent lacks. */
  saved_ms_ago: count.optional(),
  duration_ms: count,
});
export type CheckpointReport = z.infer<typeof CheckpointReport>;

/** The same, while its worker has it: the save is dated by that worker's clock. */
export type UploadedCheckpoint = Omit<CheckpointReport, 'saved_ms_ago'> & { saved_at?: number };

const errorCode = z.enum(ERROR_CODES);

/** How an attempt ended, as its worker saw it. */
export const AttemptOutcome = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('completed'),
    result: z.string().max(RESULT_IN_REDIS_BYTES).refine(isJson, 'is not JSON').optional(),
    result_key: z.string().max(100).optional(),
  }),
  z.object({
    kind: z.literal('failed'),
    error_code: errorCode,
    error: textUpTo(32 * KIB),
    exit_code: z.int32().optional(),
  }),
  z.object({ kind: z.literal('drained'), reason: sentence }),
  /**
   * With an `error_code` the job backs off, and in the end fails with it; but `worker_lost`, for a GPU that broke under
   * the job, makes the attempt `lost`, and `timed_out`, for a stall, makes it `timed_out`.
   * The next attempt resumes from `fall_back_to`.
   */
  z.object({
    kind: z.literal('released'),
    reason: sentence,
    error_code: errorCode.optional(),
    fall_back_to: checkpointId.optional(),
    /** The member that was lost, or could not start. By default, the one that says so. */
    rank: Rank.optional(),
    /** The script was not started, because of these. */
    unreachable: z
      .array(Unreachable)
      .min(1)
      .max(MOST_NODES ** 2)
      .optional(),
  }),
  /** The control plane had ended the job, and the script is now gone. */
  z.object({ kind: z.literal('stopped') }),
]);
export type AttemptOutcome = z.infer<typeof AttemptOutcome>;

/** What a worker tells of a running attempt with each heartbeat. */
export const AttemptFacts = z
  .object({
    script_started: z.boolean(),
    script_exited: z.boolean(),
    script_ran_ms: count.optional(),
    /** The time since its script last printed or saved, since the worker's clock is not Redis's. */
    output_ms_ago: count.optional(),
    longest_silence_ms: count.optional(),
    python: sentence.optional(),
    resumed_from: z.string().max(64).optional(),
    /** The `saved_at` of that checkpoint. */
    resumed_saved_at: count.optional(),
    resume: z.enum(RESUME_VERDICTS).optional(),
    /** What the user is told of a start-over. */
    resume_warning: sentence.optional(),
    strays: z.object({ id: checkpointId, files: count, bytes: count }).optional(),
    checkpoint_problem: sentence.optional(),
    warnings,
  })
  .refine(
    (facts) => facts.script_started || !facts.script_exited,
    'has a script that exited without starting',
  );
export type AttemptFacts = z.infer<typeof AttemptFacts>;

/** What one attempt takes of its worker. */
export const Slot = z.object({
  job_id: z.string(),
  gpus: z.array(z.int()),
  ram_gb: z.number(),
  disk_gb: z.number(),
});
export type Slot = z.infer<typeof Slot>;

/** What Redis knew of an attempt when it was claimed. Its ticket keeps this, so that a rebuilt Redis can adopt it. */
export interface Claim {
  started_at: number;
  running_at: number;
  log_base: number;
  slot: Slot;
  members?: MemberState[];
  /** The store that holds the job's records, if it had a marker. */
  store_id?: string;
}
