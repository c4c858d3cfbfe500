import type { AttemptId } from '../../contracts/attempt-report.js';
import type { JobState } from '../../contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';

export const reviewJob = scriptBeside<
  AttemptId & { approve: boolean },
  Reply<'done' | 'gone'> | Reply<'wrong_state', { state: JobState }>
>(import.meta.url);
