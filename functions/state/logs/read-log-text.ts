import type { JobState } from '../../../shared/contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';

export interface LogStatus {
  state: JobState;
  /** More lines may come. */
  open: boolean;
  lines: number;
  /** So many lines from the start are in the store. */
  stored: number;
}

export const readLogText = scriptBeside<
  { job_id: string; after: number; offset: number; max_bytes: number },
  Reply<'done', LogStatus & { text: string }> | Reply<'gone'>
>(import.meta.url);
