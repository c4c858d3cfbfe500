import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import { type Reply, scriptBeside } from '../script.js';

export const settleAttempt = scriptBeside<AttemptId, Reply<'done' | 'nothing_to_settle'>>(import.meta.url);
