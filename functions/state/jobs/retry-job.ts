import type { JobState } from '../../../shared/contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';

export const retryJob = scriptBeside<
  { job_id: string; round: number; operation: string; unreviewed_by: string[]; checkpoint_id?: string },
  | Reply<'done' | 'gone' | 'no_checkpoint' | 'not_resumable'>
  | Reply<'dependency_failed', { error: string }>
  | Reply<'wrong_state', { state: JobState }>
>(import.meta.url);
