// A job on several nodes. Its attempts have members, which share one fence. Rank 0 leads them.
import { z } from 'zod';
import { MOST_NODES } from './node-limit.js';

export const Rank = z
  .int()
  .min(0)
  .max(MOST_NODES - 1);

export const Address = z.union([z.ipv4(), z.ipv6()], 'must be an IP address');

export const Member = z.object({
  rank: Rank,
  worker_id: z.string(),
  incarnation: z.string(),
  /** As its worker offered it. */
  address: Address,
});
export type Member = z.infer<typeof Member>;

/** A member as the control plane keeps it. */
export const MemberState = Member.extend({
  /** Its slot as JSON text, until its own ticket holds that. */
  unclaimed_slot: z.string().optional(),
  /** If its worker asks for approval. */
  review: z.enum(['waiting', 'approved', 'rejected']).optional(),
  /** It was given up for dead. */
  lost: z.boolean().optional(),
});
export type MemberState = z.infer<typeof MemberState>;

/** The first of these members could not connect to the second. */
export const Unreachable = z.object({ from: Rank, to: Rank });
export type Unreachable = z.infer<typeof Unreachable>;

/** Where rank 0 waits for the other members, and the secret by which it knows them. */
export const MeetingPoint = z.object({
  address: Address,
  port: z.int().min(1).max(65_535),
  key: z.string().max(64),
});
export type MeetingPoint = z.infer<typeof MeetingPoint>;

/** The members add packs to one checkpoint, so each numbers its own within a range of this size. */
export const PACKS_PER_RANK = 1_000_000;

export function rankOfPack(key: string): number {
  return Math.floor(Number(/pack-(\d+)\.\w+$/.exec(key)?.[1] ?? 0) / PACKS_PER_RANK);
}
