import { countLines } from '../../shared/contracts/log-lines.js';
import { MessageRefused } from '../../shared/protocol/failures.js';
import { formatBytes, MIB } from '../../shared/runtime/units.js';
import { readFewLines } from '../job-metrics/catch-up.js';
import { appendLog as appendToTail } from '../state/logs/append-log.js';
import { storeLogTail } from '../state/records/log-segments.js';
import type { Handler } from './authority/context.js';
import { whileLeased } from './authority/while-leased.js';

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

export const storeLog: Handler<'storeLog'> = ({ task }, { deps }) =>
  whileLeased(task, deps, async () => {
    await readFewLines(deps, task.job_id);
    await storeLogTail(deps, task.job_id);
    return {};
  });
