import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import { scriptBeside } from '../script.js';

export const checkLease = scriptBeside<AttemptId, Fenced<{ depends_on?: string }>>(import.meta.url);
