import { z } from 'zod';

export const LatestMetrics = z
  .record(z.string(), z.number().nullable())
  .describe('The latest value of each number that it printed; null if that was NaN or infinite');
export type LatestMetrics = z.infer<typeof LatestMetrics>;

const Points = z.array(z.tuple([z.number(), z.number()]));
export type Points = z.infer<typeof Points>;

const Axis = z
  .enum(['step', 'epoch', 'reading'])
  .describe('What the first number of a point counts. Without a step or an epoch, it is the order printed');
export type Axis = z.infer<typeof Axis>;

export const CurveDetails = z.object({
  axis: Axis,
  exact: z.boolean().describe('Whether the framework gave the values, rather than printed text'),
  attempts: z
    .array(z.object({ epoch: z.int(), from: z.number() }))
    .describe("Where each attempt's points begin"),
  repeated: z
    .array(Points)
    .describe('Stretches that a later attempt did again, and that the series leaves out'),
});
export type CurveDetails = z.infer<typeof CurveDetails>;

export const JobMetrics = z.object({
  metrics: z.record(z.string(), Points).describe('By name, [step, value] in order'),
  details: z.record(z.string(), CurveDetails),
  unread_lines: z.int().describe('Lines of the log that are not in the series yet'),
});
export type JobMetrics = z.infer<typeof JobMetrics>;

export const GroupMetrics = z.object({
  name: z.string(),
  runs: z.array(z.object({ job_id: z.string(), axis: Axis, points: Points })),
});
export type GroupMetrics = z.infer<typeof GroupMetrics>;
