import type { StoredStrays } from './job-state.js';
import type { ErrorCode, ResumeVerdict } from './states.js';

/** A checkpoint whose packs and manifest are in the store, ready to be committed. */
export interface UploadedCheckpoint {
  id: string;
  files: number;
  bytes: number;
  uploaded_bytes: number;
  resumable: boolean;
  /** Its save may not be whole. The epoch of the attempt that made that save. */
  doubt?: number | undefined;
  warnings: string[];
  /** Something other than a log changed since its parent. That resets the job's count of lost workers. */
  new_save: boolean;
  /** When the script made the save, on the worker's clock. Absent if it holds none that its parent lacks. */
  saved_at?: number;
  duration_ms: number;
}

/** How an attempt ended, as its worker saw it. */
export type AttemptOutcome =
  | { kind: 'completed'; result?: string; result_key?: string }
  | { kind: 'failed'; error_code: ErrorCode; error: string; exit_code?: number }
  | { kind: 'drained'; reason: string }
  /** With an `error_code` the job backs off, and in the end fails with it. The next attempt resumes from `fall_back_to`. */
  | { kind: 'released'; reason: string; error_code?: ErrorCode; fall_back_to?: string }
  /** The control plane had ended the job, and the script is now gone. */
  | { kind: 'stopped' };

/** What a worker tells of a running attempt with each heartbeat. */
export interface AttemptFacts {
  script_started: boolean;
  script_exited: boolean;
  script_ran_ms?: number;
  python?: string;
  resumed_from?: string;
  /** The `saved_at` of that checkpoint. */
  resumed_saved_at?: number;
  resume?: ResumeVerdict;
  /** What the user is told of a start-over. */
  resume_warning?: string;
  strays?: StoredStrays;
  checkpoint_problem?: string;
  warnings: string[];
}

/** What one attempt takes of its worker. */
export interface Slot {
  job_id: string;
  gpus: number[];
  ram_gb: number;
  disk_gb: number;
}

/** What a worker learns when it claims an attempt. It repeats this so that a rebuilt Redis can adopt the attempt. */
export interface Claim {
  started_at: number;
  running_at: number;
  log_base: number;
  slot: Slot;
  /** The store that holds the job's records, if it had a marker. */
  store_id?: string;
}

export interface AttemptId {
  job_id: string;
  fence: string;
}
