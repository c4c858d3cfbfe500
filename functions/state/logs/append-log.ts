import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { FencedWrite } from '../attempts/fenced-write.js';
import { scriptBeside } from '../script.js';

export const appendLog = scriptBeside<
  AttemptId & { first: number; lines: number },
  FencedWrite<{ accepted: number; stored: number; tail_bytes: number }>
>(import.meta.url);
