import { z } from 'zod';

/** What each machine of a pool has, at least. */
export const PoolOffer = z.object({
  gpus: z.int(),
  vram_gb: z.number().describe('Of each GPU'),
  ram_gb: z.number().nullable().describe('Null if the pool does not say'),
  disk_gb: z.number().nullable().describe('Null if the pool does not say'),
  slots: z.int(),
  labels: z.record(z.string(), z.string()),
  mounts: z.array(z.string()),
});
export type PoolOffer = z.infer<typeof PoolOffer>;

const MACHINE_STATES = ['starting', 'running', 'lost', 'stopping'] as const;

export const Machine = z.object({
  worker_id: z.string(),
  state: z.enum(MACHINE_STATES),
  launched_at: z.iso.datetime(),
});
export type Machine = z.infer<typeof Machine>;

export const Pool = z.object({
  name: z.string(),
  wanted: z.int().describe('The machines that are busy, or that waiting jobs need. From min to max'),
  starting: z.int(),
  running: z.int(),
  problem: z.string().nullable().describe("What last went wrong, in the command's own words"),
  retry_at: z.iso.datetime().nullable().describe('It starts no machine before this, after a failure'),
  min: z.int(),
  max: z.int(),
  offers: PoolOffer,
  machines: z.array(Machine).describe('All that count against max, oldest first'),
});
export type Pool = z.infer<typeof Pool>;

export const PoolList = z.object({ pools: z.array(Pool) });
export type PoolList = z.infer<typeof PoolList>;
