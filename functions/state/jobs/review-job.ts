import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { JobState } from '../../../shared/contracts/states.js';
import { type Reply, scriptBeside } from '../script.js';

export const reviewJob = scriptBeside<
  AttemptId & { approve: boolean; ranks?: number[] | undefined },
  Reply<'done' | 'not_asked' | 'gone'> | Reply<'wrong_state', { state: JobState }>
>(import.meta.url);
