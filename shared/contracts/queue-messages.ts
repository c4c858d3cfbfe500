import { z } from 'zod';
import { FENCE, JOB_ID } from './ids.js';
import { Rank } from './members.js';
import { Notice } from './notice.js';

export const MESSAGE_FORMAT = 1;
const format = z.literal(MESSAGE_FORMAT);

const SWEEP_TASKS = [
  'stale-recovery',
  'upload-expiry',
  'graph',
  'records',
  'groups',
  'notices',
  'clean-up',
  'pools',
  'metrics',
  'bundles',
] as const;
export type SweepTask = (typeof SWEEP_TASKS)[number];

// Messages only wake someone up, so they carry names and nothing else.
export const DispatchMessage = z.object({ format });
export const SweepMessage = z.object({ format, task: z.enum(SWEEP_TASKS) });
/** On the result queue. */
export const AttemptMessage = z.object({
  format,
  job_id: z.string().regex(JOB_ID),
  fence: z.string().regex(FENCE),
});

/** On a worker's own queue. The first release wrote no rank, and passes over it. */
export const AssignmentMessage = AttemptMessage.extend({ rank: Rank.default(0) });

/** The one message with content. It names the user, whose URL is a secret and is looked up for each try. */
export const NoticeMessage = z.object({ format, owner: z.string().nullable(), notice: Notice });
export type NoticeMessage = z.infer<typeof NoticeMessage>;
