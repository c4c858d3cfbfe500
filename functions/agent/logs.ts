import { countLines } from '../../shared/contracts/log-lines.js';
import { MessageRefused } from '../../shared/protocol/failures.js';
import { formatBytes, MIB } from '../../shared/runtime/units.js';
import { readFewLines } from '../job-metrics/catch-up.js';
import { checkLease } from '../state/attempts/check-lease.js';
import { readProgress } from '../state/job-metrics/read-progress.js';
import { appendLog as appendToTail } from '../state/logs/append-log.js';
import { readLogTail } from '../state/logs/read-log-tail.js';
import { storeLogTail, storeSegment } from '../state/records/log-segments.js';
import type { Handler } from './authority/context.js';

export const appendLog: Handler<'appendLog'> = async (
  { task: { job_id, fence, rank }, first, bytes },
  { deps },
) => {
  // A worker ends a chunk with the line that fills it.
  const mostBytes = MIB + deps.settings.maxLogLineBytes;
  if (bytes.length > mostBytes)
    throw new MessageRefused(`a chunk of a log may have ${formatBytes(mostBytes)} (BATON_MAX_LOG_LINE_SIZE)`);
  const lines = countLines(bytes);
  if (lines === undefined)
    throw new MessageRefused('a chunk of a log must hold whole lines, each with its source');
  return appendToTail(deps, { job_id, fence, rank, first, lines }, bytes);
};

export const storeLog: Handler<'storeLog'> = async ({ task: { job_id, fence } }, { deps }) => {
  const { redis } = deps;
  const [lease, tail, progress] = await Promise.all([
    checkLease(redis, { job_id, fence }),
    readLogTail(redis, job_id),
    readProgress(redis, job_id),
  ]);
  if (lease.status !== 'done') return lease;
  const [isAllStored] = await Promise.all([
    storeSegment(deps, job_id, tail),
    readFewLines(deps, job_id, { progress, tail }),
  ]);
  if (!isAllStored) await storeLogTail(deps, job_id);
  return { status: 'done' };
};
