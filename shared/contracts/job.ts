import { z } from 'zod';
import { LatestMetrics } from './metrics.js';
import { ATTEMPT_OUTCOMES, ERROR_CODES, JOB_STATES, RESUME_VERDICTS } from './states.js';

const time = z.iso.datetime();

export const Checkpoint = z.object({
  id: z.string(),
  epoch: z.int(),
  created_at: time,
  saved_at: time.nullable().describe('When the script made the save that it holds'),
  files: z.int(),
  bytes: z.int(),
  uploaded_bytes: z.int(),
  resumable: z.boolean(),
  refresh: z.boolean().describe('It only brings the logs of the checkpoint before it up to date'),
  warnings: z.array(z.string()),
});
export type Checkpoint = z.infer<typeof Checkpoint>;

export const ListedCheckpoint = Checkpoint.extend({
  current: z.boolean().describe('Whether it is the one that the job would resume from'),
});
export type ListedCheckpoint = z.infer<typeof ListedCheckpoint>;

export const Attempt = z.object({
  epoch: z.int(),
  worker_id: z.string().describe('The worker of rank 0'),
  members: z.array(z.object({ rank: z.int(), worker_id: z.string() })).describe('Its workers, by rank'),
  guest: z.boolean().describe("Whether that worker is a guest's"),
  started_at: time.describe('When the job was given to the worker'),
  script_started_at: time.nullable(),
  script_ended_at: time.nullable().describe("On a lost worker, that worker's last heartbeat"),
  last_checkpoint_at: time.nullable(),
  last_saved_at: time.nullable().describe('When its script made the last save that was stored'),
  ended_at: time.nullable(),
  outcome: z.enum(ATTEMPT_OUTCOMES).nullable(),
  reason: z.string().nullable().describe('Why it ended, in plain words'),
  rank_at_fault: z
    .int()
    .nullable()
    .describe('Of several members, the one that it ended because of, if known'),
  resumed_from: z.string().nullable(),
  resumed_saved_at: time.nullable().describe('When the save that it was given had been made'),
  resume: z.enum(RESUME_VERDICTS).nullable().describe('What the script did with that save'),
  fenced_writes: z.int().describe('Writes refused because the attempt had been superseded'),
});
export type Attempt = z.infer<typeof Attempt>;

export const Job = z.object({
  job_id: z.string(),
  name: z.string().nullable(),
  group: z.string().nullable(),
  submitted_by: z.string().nullable(),
  state: z.enum(JOB_STATES),
  priority: z.int(),
  depends_on: z.array(z.string()),
  nodes: z.int().describe('How many workers it asks for'),
  min_nodes: z.int().nullable().describe('How few will do'),
  worker_id: z.string().nullable(),
  epoch: z.int().nullable(),
  error: z.string().nullable(),
  error_code: z.enum(ERROR_CODES).nullable(),
  exit_code: z.int().nullable(),
  awaiting_dataset: z.boolean(),
  waiting_reason: z.string().nullable(),
  queue_position: z.int().nullable().describe('Its place among the jobs that are ready and wait, from 1'),
  last_output_at: time.nullable().describe('When its script last printed or saved'),
  unreviewed_by: z.array(z.string()).describe('Workers on which its review expired. A retry asks them again'),
  checkpoint_key: z.string().nullable(),
  checkpoint: Checkpoint.nullable(),
  checkpoint_age_seconds: z.number().nullable(),
  checkpoint_problem: z.string().nullable().describe('Why the running attempt is not taking checkpoints'),
  strays: z
    .object({ files: z.int(), bytes: z.int() })
    .nullable()
    .describe('Models that were saved outside the output folder, and kept'),
  guest_data: z.boolean().describe('Whether a guest wrote its output, or files that it loads'),
  warnings: z.array(z.string()),
  fenced_writes: z.int(),
  attempts: z.array(Attempt),
  log_lines: z.int(),
  metrics: LatestMetrics,
  unread_lines: z.int().describe('Lines of its log that are not in its metrics yet'),
  result: z.unknown(),
  created_at: time,
  updated_at: time,
});
export type Job = z.infer<typeof Job>;

export const JobList = z.object({ jobs: z.array(Job), next_cursor: z.string().nullable() });
export type JobList = z.infer<typeof JobList>;

export const Accepted = z.object({
  job_id: z.string(),
  status: z.literal('queued'),
  state: z.enum(JOB_STATES),
});
export type Accepted = z.infer<typeof Accepted>;

export const StateCounts = z.record(z.enum(JOB_STATES), z.int());
export type StateCounts = z.infer<typeof StateCounts>;

export const Group = z.object({ name: z.string(), counts: StateCounts, ended: z.boolean() });
export type Group = z.infer<typeof Group>;

export const GroupLease = z.object({
  name: z.string(),
  lease_seconds: z.number(),
  discard_results: z.boolean(),
});
export type GroupLease = z.infer<typeof GroupLease>;

/** A log line with `?format=json`. Its number, from 1, is also the id of its event. */
export const LogLine = z.object({
  line: z.int(),
  source: z.enum(['stdout', 'stderr', 'baton']),
  node: z.int().optional().describe('The rank that it came from, if its attempt ran on several nodes'),
  text: z.string(),
});
export type LogLine = z.infer<typeof LogLine>;

export const ErrorBody = z.object({ error: z.object({ code: z.string(), message: z.string() }) });
