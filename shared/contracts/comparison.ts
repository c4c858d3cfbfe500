import { z } from 'zod';
import { LatestMetrics } from './metrics.js';
import { JOB_STATES } from './states.js';

const Values = z.record(z.string(), z.union([z.string(), z.number(), z.boolean(), z.null()]));

export const Run = z.object({
  job_id: z.string(),
  name: z.string().nullable(),
  state: z.enum(JOB_STATES),
  settings: Values.describe('Its values of the settings that differ'),
  metrics: LatestMetrics,
  results: Values.describe('The values in its result, with dots between nested names'),
});
export type Run = z.infer<typeof Run>;

/** The jobs of a group side by side, oldest first. */
export const Comparison = z.object({
  columns: z.object({
    settings: z.array(z.string()),
    metrics: z.array(z.string()),
    results: z.array(z.string()),
  }),
  runs: z.array(Run),
  left_out: z.int().describe('Older jobs of the group that are beyond the limit'),
  unread_lines: z.int().describe("Lines of ended jobs' logs that are not in their metrics yet. Ask again"),
  warnings: z.array(z.string()).describe('What else is missing from the table, and why'),
});
export type Comparison = z.infer<typeof Comparison>;
