import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import { scriptBeside } from '../script.js';

interface Leased {
  depends_on?: string;
  /** As JSON, if it was asked for. Redis has a copy only of a small one, and only for a short while. */
  submission?: string;
}

export const checkLease = scriptBeside<AttemptId & { with_submission?: boolean }, Fenced<Leased>>(
  import.meta.url,
);
