import { z } from 'zod';
import { FENCE, JOB_ID } from './ids.js';

export const MESSAGE_FORMAT = 1;
const format = z.literal(MESSAGE_FORMAT);

const SWEEP_TASKS = ['stale-recovery', 'upload-expiry', 'graph', 'records', 'groups', 'clean-up'] as const;
export type SweepTask = (typeof SWEEP_TASKS)[number];

// Messages only wake someone up, so they carry names and nothing else.
export const DispatchMessage = z.object({ format });
export const SweepMessage = z.object({ format, task: z.enum(SWEEP_TASKS) });
/** On the result queue, and on a worker's own queue. */
export const AttemptMessage = z.object({
  format,
  job_id: z.string().regex(JOB_ID),
  fence: z.string().regex(FENCE),
});
