// All that is known of pools, as one value. Times are on Redis's clock.
import type { PoolOffer } from '../../../shared/contracts/pool.js';
import type { WorkerProfile } from '../../../shared/contracts/worker.js';

export interface MachineState {
  worker_id: string;
  pool: string;
  launched_at: number;
  start_began_at?: number;
  /** However it ended. */
  start_ended_at?: number;
  /** The last that its `start` printed, kept until it joins. */
  start_words?: string;
  /** Why it is of no use unless its worker is there after all: its `start` failed, or only `list` knows of it. */
  doubt?: 'start_failed' | 'unrecorded';
  /** When its worker was first seen, and first able to take jobs. */
  joined_at?: number;
  ready_at?: number;
  idle_since?: number;
  silent_since?: number;
  /** When the last `list` began, if that did not show it. */
  unlisted_at?: number;
  /** From here on it gets no job, and is only waiting to be stopped. */
  retired_at?: number;
  /** Its `stop` is running, or has failed, and is not run again before this. */
  stop_again_at?: number;
  stop_problem?: string;
}

/** The last of `count` launches that failed in a row. */
export interface Failure {
  count: number;
  at: number;
  retry_at: number;
  step: 'start' | 'join';
  problem: string;
}

export interface PoolState {
  name: string;
  /** Of its definition. What went wrong with an earlier one is forgotten. */
  digest: string;
  offers: PoolOffer;
  min: number;
  max: number;
  wanted: number;
  failure?: Failure;
  /** What its latest machine really had. */
  sample?: { at: number; profile: WorkerProfile };
  list_began_at?: number;
  is_listing?: boolean;
  list_problem?: string;
  /** When a `list` last succeeded after one that had failed. */
  list_mended_at?: number;
}

export interface PoolsState {
  /** The rebuild, and the step of the clock, since which it was checked against the store. */
  era: string;
  /** In the order of the file. */
  pools: PoolState[];
  /** Oldest first. */
  machines: MachineState[];
}

/** A launch as the store has it. */
export interface StoredMachine {
  worker_id: string;
  pool: string;
  hasJoined: boolean;
}

export const NO_POOLS: Readonly<PoolsState> = { era: '', pools: [], machines: [] };
