// All that a worker can ask of the control plane. Every call is safe to repeat.
import { z } from 'zod';
import {
  AttemptFacts,
  AttemptId,
  AttemptOutcome,
  CheckpointReport,
  count,
  Slot,
} from '../contracts/attempt-report.js';
import { MOST_OUTPUTS } from '../contracts/cache-keys.js';
import { CHECKPOINT_ID, WORKER_ID } from '../contracts/ids.js';
import { JobSnapshot } from '../contracts/job-state.js';
import { LEFT_BY } from '../contracts/leftovers.js';
import { MeetingPoint } from '../contracts/members.js';
import { JOB_STATES } from '../contracts/states.js';
import { JobSpec } from '../contracts/submission.js';
import { CHANNEL_CALLS, Invitation } from './channels.js';
import { Heartbeat, News } from './heartbeat.js';
import { Assignment, done, fenced, NotLeased, Signed, Task } from './task.js';
import { TRANSFER_CALLS } from './transfers.js';

export const PROTOCOL_FORMAT = 1;

const jobId = AttemptId.shape.job_id;

/** What an attempt knows of its job, beside the request. */
export const ClaimedJob = JobSnapshot.pick({
  job_id: true,
  owner: true,
  timeout_ms: true,
  dataset: true,
  attempts: true,
  checkpoints: true,
});
export type ClaimedJob = z.infer<typeof ClaimedJob>;

const Claimed = done({
  ticket: Signed,
  job: ClaimedJob,
  slot: Slot,
  /** By name. Absent if the job has none, or Redis lost them. */
  secrets: z.record(z.string(), z.string()).optional(),
});
export type Claimed = z.infer<typeof Claimed>;

/** A job that another depends on. Its state is null if it has been purged. */
const Dependency = z.object({
  name: z.string().nullable(),
  state: z.enum(JOB_STATES).nullable(),
  trainingConfig: z.string(),
  result: z.unknown(),
  checkpointId: z.string().nullable(),
  /** Set if that checkpoint is what a stopped script left. */
  leftover: z.object({ leftBy: z.enum(LEFT_BY), lastWhole: z.string().nullable() }).nullable(),
  /** Whether a guest had a hand in its output. An older control plane does not say. */
  guestData: z.boolean().optional(),
});
export type Dependency = z.infer<typeof Dependency>;

export const CALLS = {
  /** A worker's first call. The pass stands for this process under this id. */
  hello: {
    request: z.object({ worker_id: z.string().regex(WORKER_ID) }),
    reply: z.union([
      /** `checkpoint_format` is the newest that the control plane knows. One that knows only format 1 leaves it out. */
      done({ pass: Signed, checkpoint_format: z.int().optional() }),
      z.object({ status: z.literal('id_taken'), why: z.string() }),
    ]),
  },
  heartbeat: {
    request: Heartbeat,
    reply: z.union([News, z.object({ status: z.enum(['replaced', 'stale']) })]),
  },
  /** Fails if the control plane cannot read its store. */
  checkStore: { request: z.object({ pass: Signed }), reply: done({}) },
  /** For a worker that has the store's URL: the marker by which it can tell that it has the right one. */
  storeId: { request: z.object({ pass: Signed }), reply: done({ store_id: z.string().optional() }) },
  claim: {
    request: z.object({ pass: Signed, assignment: Assignment }),
    reply: z.union([Claimed, z.object({ status: z.literal('in_review') }), NotLeased]),
  },
  /** Gives back an assignment that was never claimed. */
  decline: { request: z.object({ pass: Signed, assignment: Assignment }), reply: fenced({}) },
  /** Of the jobs whose output it has kept, those that are not expected to run again. */
  finishedJobs: {
    request: z.object({ pass: Signed, job_ids: z.array(jobId).max(MOST_OUTPUTS) }),
    reply: done({ job_ids: z.array(jobId) }),
  },
  /** A drained worker signs off. */
  leave: { request: z.object({ pass: Signed }), reply: done({}) },

  /** Rank 0 leaves its meeting point, again and again until all have come. The other members ask for it. */
  meet: {
    request: z.object({ task: Task, point: MeetingPoint.optional() }),
    reply: fenced({ point: MeetingPoint.optional() }),
  },
  request: { request: z.object({ task: Task }), reply: fenced({ spec: JobSpec }) },
  /** Also pins the dependency's output, which keeps it from the sweep for some minutes. */
  dependency: {
    request: z.object({ task: Task, job_id: jobId }),
    /** With no dependency: a guest has written to it since this attempt was placed, so the job must be placed anew. */
    reply: fenced({ dependency: Dependency.nullable() }),
  },
  /** Renews that pin, or releases it. */
  pin: {
    request: z.object({
      task: Task,
      job_id: jobId,
      checkpoint_id: z.string().max(48).regex(CHECKPOINT_ID),
      keep: z.boolean(),
    }),
    reply: fenced({}),
  },
  /** Each member counts its own lines, from its first in the attempt. `accepted` says where to go on. */
  appendLog: {
    request: z.object({ task: Task, first: count, bytes: z.instanceof(Buffer) }),
    reply: fenced({ accepted: count, stored: count, tail_bytes: count }),
  },
  /** Has the control plane move the log's tail from Redis to the store. */
  storeLog: { request: z.object({ task: Task }), reply: fenced({}) },
  /** Like `finish`, it returns once the job's record is in the store, or the store has refused that record. */
  commit: { request: z.object({ task: Task, checkpoint: CheckpointReport }), reply: fenced({}) },
  finish: {
    request: z.object({
      task: Task,
      outcome: AttemptOutcome,
      facts: AttemptFacts,
      checkpoint: CheckpointReport.optional(),
    }),
    reply: fenced({}),
  },
  ...TRANSFER_CALLS,
  ...CHANNEL_CALLS,
};

export type CallName = keyof typeof CALLS;
export type Request<Name extends CallName> = z.infer<(typeof CALLS)[Name]['request']>;
export type Reply<Name extends CallName> = z.infer<(typeof CALLS)[Name]['reply']>;

export function isCallName(name: string): name is CallName {
  return Object.hasOwn(CALLS, name);
}

export const Connect = z.object({ pass: Signed });

/** `wake` asks for a heartbeat now. One comes whenever the connection has been made. */
export const LinkEvent = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('assignment'), assignment: Assignment }),
  z.object({ kind: z.literal('wake') }),
  z.object({ kind: z.literal('invitation'), invitation: Invitation }),
]);
export type LinkEvent = z.infer<typeof LinkEvent>;
