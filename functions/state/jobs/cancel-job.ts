import type { JobState } from '../../../shared/contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';
import type { RawSnapshot } from '../snapshot.js';

export const cancelJob = scriptBeside<
  { job_id: string; round: number; operation: string; orphaned?: boolean },
  Reply<'done', { unrecorded?: RawSnapshot }> | Reply<'gone'> | Reply<'wrong_state', { state: JobState }>
>(import.meta.url);
