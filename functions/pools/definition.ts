import type { PoolOffer } from '../../shared/contracts/pool.js';

/** One pool of BATON_POOLS_FILE, with its defaults. */
export interface PoolDefinition {
  name: string;
  offers: PoolOffer;
  joinUrl: string;
  min: number;
  max: number;
  idleMs: number;
  /** How long `start`, `stop` or `list` may take. */
  commandTimeoutMs: number;
  /** From a launch until its worker must have joined. */
  joinTimeoutMs: number;
  /** How long a worker may be silent before its machine is stopped. */
  lostMs: number;
  /** Shell commands. */
  start: string;
  stop: string;
  list: string;
  /** Where the commands run: the folder of the pools file. */
  folder: string;
  /** Added to the commands' environment. */
  env: Record<string, string>;
}
