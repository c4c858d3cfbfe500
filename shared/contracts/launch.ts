import { z } from 'zod';

/** What a launched worker takes from its pool. */
export const LaunchTerms = z.object({
  worker_id: z.string(),
  labels: z.record(z.string(), z.string()),
  slots: z.int(),
  /** It leaves by itself after so long with nothing to lose, and no word that its pool keeps it. */
  leave_after_seconds: z.number(),
});
export type LaunchTerms = z.infer<typeof LaunchTerms>;
