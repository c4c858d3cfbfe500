import type { ErrorCode } from './states.js';

/** A checkpoint whose packs and manifest are in the store, ready to be committed. */
export interface UploadedCheckpoint {
  id: string;
  files: number;
  bytes: number;
  uploaded_bytes: number;
  resumable: boolean;
  warnings: string[];
  /** Something other than a log changed since its parent. That resets the job's count of lost workers. */
  new_save: boolean;
  duration_ms: number;
}

/** How an attempt ended, as its worker saw it. */
export type AttemptOutcome =
  | { kind: 'completed'; result?: string; result_key?: string }
  | { kind: 'failed'; error_code: ErrorCode; error: string; exit_code?: number }
  | { kind: 'drained' | 'released'; reason: string }
  /** The control plane had ended the job, and the script is now gone. */
  | { kind: 'stopped' };
