import { z } from 'zod';
import { AttemptFacts, count, textUpTo } from '../contracts/attempt-report.js';
import { LONGEST_KEYS } from '../contracts/cache-keys.js';
import { Address } from '../contracts/members.js';
import { WORKER_MODES } from '../contracts/states.js';
import { Assignment, done, Signed } from './task.js';

const MOST_SLOTS = 256;
const name = textUpTo(256);
const amount = z.number().min(0).max(1e9);

/** What a worker says of itself. Which token it joined with is for the control plane to say. */
export const Offer = z.object({
  hostname: name,
  /** Where the other nodes of a job reach it. */
  address: Address.optional(),
  slots: z.int().min(1).max(MOST_SLOTS),
  gpus: z
    .array(
      z.object({
        index: z.int32().min(0),
        uuid: name.nullable(),
        name,
        memory_gb: amount.nullable(),
        memory_used_gb: amount.nullable(),
        utilization: amount.nullable(),
        skipped: textUpTo(512).nullable(),
      }),
    )
    .max(MOST_SLOTS),
  cpus: amount,
  ram_gb: amount,
  disk_free_gb: amount,
  labels: z
    .record(z.string().max(1024), z.string().max(1024))
    .refine((labels) => Object.keys(labels).length <= 256, 'are more than 256'),
  mounts: z.array(z.string().max(4096)).max(256),
  require_approval: z.boolean(),
  sandbox: z.enum(['bwrap', 'none']),
  problem: textUpTo(4096).nullable(),
  version: z.string().regex(/^[\w.+-]{1,64}$/),
  abilities: z.array(z.string().max(64)).max(64),
  /** The keys of what its cache holds, separated by spaces. */
  cached: z.string().max(LONGEST_KEYS).optional(),
});
export type Offer = z.infer<typeof Offer>;

/** Until an assignment is claimed, it has no ticket. */
export const AttemptReport = Assignment.extend({ ticket: Signed.optional(), facts: AttemptFacts });
export type AttemptReport = z.infer<typeof AttemptReport>;

export const Heartbeat = z.object({
  pass: Signed,
  sequence: count,
  interval_ms: z.int32().min(1),
  /** The mode that it last heard, in case Redis has forgotten. */
  mode: z.enum(WORKER_MODES),
  leaving: z.boolean(),
  /** It asks to be cordoned, since its machine may soon be taken away. That is done once for each process. */
  cordon: z.boolean().optional(),
  /** Sent when it has changed, or the control plane asks for it. */
  offer: Offer.optional(),
  /** Attempts that are still uploading have left their slot to another. */
  attempts: z.array(AttemptReport).max(4 * MOST_SLOTS),
});
export type Heartbeat = z.infer<typeof Heartbeat>;

const Verdict = z.enum(['run', 'in_review', 'cancelled', 'timed_out', 'superseded', 'finished', 'unknown']);
export type Verdict = z.infer<typeof Verdict>;

/** Asks for one attempt to be handed off. It is repeated in every reply, and is called off by being left out. */
export const HandOff = z.object({
  fence: Assignment.shape.fence,
  /** For the job's log and the attempt's `reason`. */
  reason: textUpTo(512),
  /** How much longer the script may run on towards its next save. */
  within_ms: count,
});
export type HandOff = z.infer<typeof HandOff>;

export const News = done({
  mode: z.enum(WORKER_MODES),
  needs_offer: z.boolean(),
  /** One for each attempt reported, in order. */
  verdicts: z.array(Verdict),
  /** Those that are this worker's, and that it did not report. */
  assignments: z.array(Assignment),
  hand_offs: z.array(HandOff).default([]),
  /** Its pool is looking after it, and will tell it when to leave. */
  kept: z.boolean().optional(),
  /** Until its next heartbeat: what it asked for, or longer in a large fleet. */
  interval_ms: z.int32().min(1),
});
export type News = z.infer<typeof News>;
