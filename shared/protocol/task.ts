import { z } from 'zod';
import { AttemptId } from '../contracts/attempt-report.js';

/** Signed by the control plane, and opaque to the worker. A ticket grows with its attempt's members. */
export const Signed = z.string().max(65_536);

/** One worker's part of an attempt. On one node, the rank is 0. */
export const Assignment = AttemptId.extend({ rank: z.int().min(0).max(9999) });
export type Assignment = z.infer<typeof Assignment>;

/** An assignment that was claimed. A fence is no secret, so it is the ticket that authorises a call. */
export const Task = Assignment.extend({ ticket: Signed });
export type Task = z.infer<typeof Task>;

/** `fenced`: the attempt is over. `unknown`: Redis does not know it yet, so it goes on and asks again. */
export const NotLeased = z.object({ status: z.enum(['fenced', 'unknown']) });
export type Fenced<Fields = unknown> = ({ status: 'done' } & Fields) | z.infer<typeof NotLeased>;

export function done<Shape extends z.ZodRawShape>(fields: Shape) {
  return z.object({ status: z.literal('done'), ...fields });
}

/** The reply to a call that needs the attempt's lease. */
export function fenced<Shape extends z.ZodRawShape>(fields: Shape) {
  return z.union([done(fields), NotLeased]);
}
