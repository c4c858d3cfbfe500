import { type LineFormat, LogReader, logSoFar } from '../../logs/log-reader.js';
import type { Backends } from '../../state/records/job-records.js';

const FIRST_STRETCH_LINES = 1000;

interface Tail {
  jobId: string;
  /** How many the log has, of all nodes. */
  lines: number;
  node: number;
  count: number;
}

/**
 * The line after which a node's last `count` lines begin. A log is read only forwards, so this counts them in ever
 * longer stretches from the end, and then reads the stretch that had too many again.
 */
export async function startOfTail(
  backends: Backends,
  { jobId, lines, node, count }: Tail,
  signal: AbortSignal,
): Promise<number> {
  async function countBetween(after: number, lastLine: number, limit?: number) {
    const found = { count: 0, last: after };
    const start: LineFormat['start'] = ({ line }) => {
      found.count++;
      found.last = line;
      return '';
    };
    const counting = { start, text: () => '', end: '' };
    const reader = new LogReader(backends, jobId, counting, { after, lastLine, node, limit });
    // This format gives no output, so the generator reads the whole stretch in its first step.
    await logSoFar(reader, signal).next();
    return found;
  }

  if (count >= lines) return 0;
  let [end, missing] = [lines, count];
  for (let length = Math.max(count, FIRST_STRETCH_LINES); end > 0 && missing > 0; length *= 2) {
    const after = Math.max(0, end - length);
    missing -= (await countBetween(after, end)).count;
    if (missing < 0) return (await countBetween(after, end, -missing)).last;
    end = after;
  }
  return end;
}
