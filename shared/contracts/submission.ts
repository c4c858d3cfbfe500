import { z } from 'zod';
import { CHECKPOINT_ID, JOB_ID } from './ids.js';

const variables = z.record(z.string(), z.string());

/** A file in Baton's own store. Its name decides whether it is unpacked. */
export const StoredFile = z.object({ key: z.string(), filename: z.string(), bytes: z.number() });
export type StoredFile = z.infer<typeof StoredFile>;

/** Where a dataset or base model comes from. `ref` is what the user gave. */
export const InputSource = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('blob'), ref: z.string(), sha256: z.string(), file: StoredFile }),
  z.object({ kind: z.literal('upload'), ref: z.string().nullable() }),
  // An earlier worker reads the submissions of its job's dependencies, so there can be no new kind: s3:// is a URL.
  z.object({ kind: z.literal('url'), ref: z.string() }),
  z.object({ kind: z.literal('path'), ref: z.string() }),
  z.object({
    kind: z.literal('reference'),
    ref: z.string(),
    /** The dependency whose output is the input. Without it, `ref` is only passed on. */
    job_id: z.string().regex(JOB_ID).optional(),
  }),
]);
export type InputSource = z.infer<typeof InputSource>;

/** What a worker must have to run a job. */
export const Needs = z.object({
  /** Whose job it is. A submission leaves it out, and the job gets it on entering Redis. */
  owner: z.string().optional(),
  gpus: z.number(),
  vram_gb: z.number(),
  ram_gb: z.number(),
  disk_gb: z.number(),
  labels: variables,
  /** Absolute paths that must lie in one of the worker's mounts. */
  paths: z.array(z.string()),
  /** See abilities.ts. Absent for a job that a worker of any release can run. */
  abilities: z.array(z.string()).optional(),
  allow_guests: z.boolean().optional(),
  /** How many workers run it together, each with these needs; and how few will do. Both are absent for one. */
  nodes: z.int().optional(),
  min_nodes: z.int().optional(),
  /** The highest format among its own checkpoints and its dependencies' outputs, as it last entered a queue. Absent for 1. */
  checkpoint_format: z.int().optional(),
  /** A guest wrote files that the job loads: the id of its token, or * for several. It must stay the last field. */
  guest_data: z.string().optional(),
});
export type Needs = z.infer<typeof Needs>;

const Project = z.object({ sha256: z.string(), file: StoredFile });

/** Another job's checkpoint, with all that is needed of that job, which may since have been purged. */
export const ResumeSource = z.object({
  job_id: z.string().regex(JOB_ID),
  checkpoint_id: z.string().regex(CHECKPOINT_ID),
  code: Project.nullable(),
  output_dir: z.string(),
  auto_resume: z.boolean(),
  /** That of the checkpoint. Absent means 1. */
  format: z.int().optional(),
  guest_data: z.string().optional(),
});
export type ResumeSource = z.infer<typeof ResumeSource>;

/** A request after checking, with every default filled in and without the values of its secrets. */
export const JobSpec = z.object({
  name: z.string().nullable(),
  group: z.string().nullable(),
  training_script: z.string().nullable(),
  command: z.array(z.string()).nullable(),
  code: Project.nullable(),
  resume_args: z.array(z.string()),
  env: variables,
  secret_names: z.array(z.string()),
  requirements: z.string().nullable(),
  setup_command: z.string().nullable(),
  /** JSON text. */
  training_config: z.string(),
  dataset: InputSource.nullable(),
  base_model: InputSource.nullable(),
  needs: Needs,
  priority: z.int(),
  max_worker_losses: z.int(),
  attempt_timeout_seconds: z.number().nullable(),
  depends_on: z.array(z.string().regex(JOB_ID)),
  depends_on_mode: z.enum(['completed', 'ended']),
  output_dir: z.string(),
  checkpoint_mode: z.enum(['auto', 'interval', 'explicit']),
  checkpoint_interval_seconds: z.number(),
  keep_checkpoints: z.int(),
  checkpoint_exclude: z.array(z.string()),
  // A submission of the first release has none of these.
  auto_resume: z.boolean().default(false),
  allow_guests: z.boolean().default(false),
  test_resume: z.boolean().default(false),
  resume_from: ResumeSource.nullable().default(null),
  requirements_file: z.string().nullable().default(null),
  unsent_paths: z.array(z.string()).default([]),
  expand_env: z.boolean().default(false),
  unpack: z.boolean().default(false),
  stall_timeout_seconds: z.number().nullable().default(null),
  nodes: z.int().default(1),
  min_nodes: z.int().nullable().default(null),
});
export type JobSpec = z.infer<typeof JobSpec>;

export const SUBMISSION_FORMAT = 1;

/** The record of one job's submission. It is in the store before the job is acknowledged. */
export const Submission = z.object({
  format: z.literal(SUBMISSION_FORMAT),
  job_id: z.string().regex(JOB_ID),
  /** Microseconds on Redis's clock: the job's age, and its place in every list. */
  order: z.int().min(0),
  owner: z.string().nullable(),
  /** The request that brought it. With more than one job, it counts only once its batch record exists. */
  request: z.object({
    id: z.string().regex(/^[0-9a-f]+$/),
    jobs: z.int().min(1),
    idempotency_hash: z.string().nullable(),
  }),
  spec: JobSpec,
});
export type Submission = z.infer<typeof Submission>;

/** The SHA-256 of every blob that a job needs. "baton gc" deletes a blob that is missing here. */
export function blobsNamedBy({ code, dataset, base_model, resume_from }: JobSpec): string[] {
  const named = [code, dataset, base_model, resume_from?.code];
  return [...new Set(named.flatMap((input) => (input && 'sha256' in input ? [input.sha256] : [])))];
}
