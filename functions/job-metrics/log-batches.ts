import type { LogLine } from '../../shared/contracts/job.js';
import { LogReader } from '../logs/log-reader.js';
import type { Backends } from '../state/records/job-records.js';

// No number is looked for beyond this, so the rest of a line is not held.
const LONGEST_LINE = 16_384;

/** A log's lines after one and up to another, in batches that take a few milliseconds to parse. */
export async function* logBatches(
  backends: Backends,
  jobId: string,
  range: { after: number; lastLine: number },
  signal: AbortSignal,
): AsyncGenerator<LogLine[]> {
  const lines: LogLine[] = [];
  const start = ({ line, source, node }: Omit<LogLine, 'text'>): string => {
    lines.push({ line, source, node, text: '' });
    return '';
  };
  const text = (part: string): string => {
    const last = lines.at(-1) as LogLine;
    if (last.text.length < LONGEST_LINE) last.text += part;
    return '';
  };
  const reader = new LogReader(backends, jobId, { start, text, end: '' }, range);
  try {
    for (let isLast = false; !isLast; ) {
      const page = await reader.next(signal);
      if (!page) return;
      isLast = page.caughtUp || reader.hasReachedLastLine;
      // Any other page may end in the middle of a line.
      yield lines.splice(0, isLast ? lines.length : lines.length - 1);
    }
  } finally {
    reader.close();
  }
}
