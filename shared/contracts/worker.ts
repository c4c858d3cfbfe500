import { z } from 'zod';
import { WORKER_STATES } from './states.js';

export const Gpu = z.object({
  /** As nvidia-smi numbered it when the worker started. MIG instances are numbered from 100. */
  index: z.int(),
  uuid: z.string().nullable(),
  name: z.string(),
  memory_gb: z.number().nullable(),
  memory_used_gb: z.number().nullable(),
  utilization: z.number().nullable(),
  /** Why Baton leaves this GPU alone for now, such as someone using it outside Baton. */
  skipped: z.string().nullable(),
});
export type Gpu = z.infer<typeof Gpu>;

export const Hardware = z.object({
  gpus: z.array(Gpu),
  cpus: z.number(),
  ram_gb: z.number(),
  disk_free_gb: z.number(),
});
export type Hardware = z.infer<typeof Hardware>;

/** What a worker says of itself, when it registers and whenever it changes. */
export const WorkerProfile = Hardware.extend({
  hostname: z.string(),
  /** Where the other nodes of a job reach it. An older worker does not say. */
  address: z.string().optional(),
  slots: z.int(),
  labels: z.record(z.string(), z.string()),
  mounts: z.array(z.string()),
  require_approval: z.boolean(),
  sandbox: z.enum(['bwrap', 'none']),
  /** Why the worker has set itself aside. */
  problem: z.string().nullable(),
  /** The id of the token it joined with. */
  joined_with: z.string().nullable(),
  /** That token is a guest's. */
  guest: z.boolean(),
  /** The pool that launched it. */
  pool: z.string().nullable(),
  /** Null for a worker of the first release, which reports neither this nor its abilities. */
  version: z.string().nullable(),
  abilities: z.array(z.string()),
  /** See cache-keys.ts. Only dispatch reads it. */
  cached: z.string().optional(),
});
export type WorkerProfile = z.infer<typeof WorkerProfile>;

export const Worker = WorkerProfile.omit({ cached: true }).extend({
  worker_id: z.string(),
  state: z.enum(WORKER_STATES),
  jobs: z.array(z.string()),
  /** The job on each GPU that has one, by the GPU's index. */
  gpu_jobs: z.record(z.string(), z.string()),
  last_heartbeat_at: z.iso.datetime(),
});
export type Worker = z.infer<typeof Worker>;

/** A worker that went silent without signing off, as it last described itself. */
export const LostWorker = Worker.omit({ state: true, jobs: true, gpu_jobs: true });
export type LostWorker = z.infer<typeof LostWorker>;

export const JobActivity = z.object({
  job_id: z.string(),
  worker_id: z.string(),
  rank: z.int().describe("This worker's place in the attempt"),
  nodes: z.int().describe('How many workers the attempt has. Each has an entry'),
  last_output_at: z.iso.datetime().nullable(),
  silent: z.boolean().describe('Whether it has been silent for so long that it has a warning'),
  unsaved_seconds: z.number().describe('The work that it would lose if it were stopped now, without a save'),
});
export type JobActivity = z.infer<typeof JobActivity>;

export const WorkerList = z.object({
  workers: z.array(Worker),
  lost: z.array(LostWorker).optional().describe('With lost=true. The latest first'),
  activity: z.array(JobActivity).optional().describe('With activity=true. A user gets only their own jobs'),
});
export type WorkerList = z.infer<typeof WorkerList>;
