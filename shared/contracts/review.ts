import { z } from 'zod';

/** One attempt's wait for approval, with all that the owner of its worker may know of the job besides its request. */
export const Review = z.object({
  job_id: z.string(),
  name: z.string().nullable(),
  submitted_by: z.string().nullable(),
  worker_id: z.string(),
  worker_ids: z
    .array(z.string())
    .optional()
    .describe(
      "If the job has several nodes: all of the caller's that this is about. `worker_id` is the first.",
    ),
  status: z.enum(['waiting', 'approved', 'rejected', 'expired', 'withdrawn']),
  reason: z
    .string()
    .nullable()
    .describe('Why it expired or was withdrawn, or has not started though approved'),
  seconds_left: z.number().nullable().describe('While it waits'),
});
export type Review = z.infer<typeof Review>;

export const ProjectFile = z.object({
  path: z.string(),
  size: z.int(),
  executable: z.boolean(),
  link: z.string().nullable().describe('What it points to, if it is a symbolic link'),
});
export type ProjectFile = z.infer<typeof ProjectFile>;

export const ProjectListing = z.object({
  files: z.array(ProjectFile),
  total: z.int().describe('How many files match, on all pages'),
  next_cursor: z.string().nullable(),
});
export type ProjectListing = z.infer<typeof ProjectListing>;

export const FilePreview = z.object({
  path: z.string(),
  size: z.int(),
  text: z.string().nullable().describe('Null for a binary file'),
  truncated: z.boolean().describe('Whether the file goes on after the text'),
});
export type FilePreview = z.infer<typeof FilePreview>;
