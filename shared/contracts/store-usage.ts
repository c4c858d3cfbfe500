import { z } from 'zod';
import { JOB_STATES } from './states.js';

const BlobTotal = z.object({ blobs: z.int(), bytes: z.int() });
export type BlobTotal = z.infer<typeof BlobTotal>;

const BlobSummary = z.object({
  ref: z.string(),
  filename: z.string().nullable(),
  bytes: z.int(),
  jobs: z.int().describe('How many jobs name it'),
});
export type BlobSummary = z.infer<typeof BlobSummary>;

const UserUsage = z.object({
  name: z.string().nullable(),
  jobs: z.int(),
  job_bytes: z.int(),
  blob_bytes: z.int().describe('A blob counts in full for each user whose jobs name it'),
});
export type UserUsage = z.infer<typeof UserUsage>;

const JobUsage = z.object({
  job_id: z.string(),
  name: z.string().nullable(),
  submitted_by: z.string().nullable(),
  state: z.enum(JOB_STATES).nullable().describe('Null for what is left of a purged or unknown job'),
  bytes: z.int(),
  checkpoint_bytes: z.int(),
  log_bytes: z.int(),
  dataset_bytes: z.int().describe('A dataset that was uploaded to the job, and so is no blob'),
});
export type JobUsage = z.infer<typeof JobUsage>;

export const StoreUsage = z.object({
  bytes: z.int(),
  job_bytes: z.int(),
  blob_bytes: z.int(),
  record_bytes: z.int(),
  unnamed: BlobTotal.describe('The blobs that no job names'),
  users: z.array(UserUsage),
  jobs: z.array(JobUsage).describe('The largest'),
  blobs: z.array(BlobSummary).describe('The largest'),
  warnings: z.array(z.string()),
});
export type StoreUsage = z.infer<typeof StoreUsage>;

export const Collected = z.object({
  dry_run: z.boolean(),
  freed: BlobTotal,
  named: BlobTotal.describe('Kept, because a job names them'),
  recent: BlobTotal.describe('Kept, because a job may be about to name them'),
  blobs: z.array(BlobSummary).describe('The largest of those that were freed'),
});
export type Collected = z.infer<typeof Collected>;
