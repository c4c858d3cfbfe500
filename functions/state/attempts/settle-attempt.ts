import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import { type Reply, scriptBeside } from '../script.js';
import type { RawSnapshot } from '../snapshot.js';

interface LeftToDo {
  /** The job, if the store has yet to learn of its last change. */
  unrecorded?: RawSnapshot;
  concerns_dependents: boolean;
  wants_dispatch: boolean;
}

export const settleAttempt = scriptBeside<AttemptId, Reply<'done' | 'nothing_to_settle', LeftToDo>>(
  import.meta.url,
);
