import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import { scriptBeside } from '../script.js';

export const appendLog = scriptBeside<
  AttemptId & { first: number; lines: number },
  Fenced<{ accepted: number; stored: number; tail_bytes: number }>
>(import.meta.url);
