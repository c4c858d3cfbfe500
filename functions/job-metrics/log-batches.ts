import type { LogLine } from '../../shared/contracts/job.js';
import { decodeLine } from '../../shared/contracts/log-lines.js';
import { LogReader } from '../logs/log-reader.js';
import type { Tail } from '../state/logs/read-log-tail.js';
import type { Backends } from '../state/records/job-records.js';

// No number is looked for beyond this, so the rest of a line is not held.
const LONGEST_LINE = 16_384;

interface Range {
  after: number;
  lastLine: number;
}

/** The one batch of a short tail that holds the whole range. */
export function batchIn(tail: Tail | undefined, { after, lastLine }: Range): [LogLine[]] | undefined {
  if (!tail || tail.stored > after || (tail.chunks.at(-1)?.end ?? 0) < lastLine) return undefined;
  const text = tail.chunks.map((chunk) => chunk.text).join('');
  if (text.length > LONGEST_LINE) return undefined;
  const lines = text.split('\n').slice(after - tail.stored, lastLine - tail.stored);
  return [lines.map((line, index) => ({ line: after + index + 1, ...decodeLine(line) }))];
}

/** A log's lines after one and up to another, in batches that take a few milliseconds to parse. */
export async function* logBatches(
  backends: Backends,
  jobId: string,
  range: Range,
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
