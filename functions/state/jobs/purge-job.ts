import type { JobState } from '../../../shared/contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';

export const purgeJob = scriptBeside<
  { job_id: string; round: number; orphaned?: boolean },
  | Reply<'done' | 'gone' | 'busy'>
  | Reply<'needed', { by: string }>
  | Reply<'wrong_state', { state: JobState }>
>(import.meta.url);
