import type { JobState } from '../../../shared/contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';

export const noteUpload = scriptBeside<
  { job_id: string; dataset?: string },
  Reply<'done' | 'gone'> | Reply<'not_waiting', { state: JobState }>
>(import.meta.url);
