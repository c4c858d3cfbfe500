import { once } from 'node:events';
import type { LogLine } from '../../shared/contracts/job.js';
import { nodePrefix } from '../../shared/contracts/job-words.js';
import { onlyColors } from '../../shared/runtime/terminal-codes.js';
import { paint } from './terminal.js';

export interface Printing {
  /** Put before each line, to tell jobs apart. */
  prefix?: string;
  /** Everything goes to stdout, in place of only what the script wrote there. */
  merged?: boolean;
  /** Everything goes to stderr, as stdout is wanted for something else. */
  aside?: boolean | undefined;
  json?: boolean | undefined;
}

const FLUSH_CHARACTERS = 2 ** 16;

function shown({ source, node, text }: LogLine, stream: NodeJS.WriteStream): string {
  const painted = source === 'baton' ? paint('dim', text, stream) : text;
  if (node === undefined) return painted;
  // A script must not be able to draw another node's name over its own.
  return paint('dim', nodePrefix(node), stream) + (stream.isTTY ? onlyColors(painted) : painted);
}

/** Prints a log, with one write for the lines that arrive together. */
export async function printLog(
  lines: AsyncIterable<LogLine>,
  { prefix = '', merged, aside, json }: Printing,
): Promise<void> {
  let stream: NodeJS.WriteStream = process.stdout;
  let pending = '';
  const flush = (): void => {
    if (pending) stream.write(pending);
    pending = '';
  };
  try {
    for await (const line of lines) {
      const wanted = merged || (line.source === 'stdout' && !aside) ? process.stdout : process.stderr;
      if (wanted !== stream || pending.length > FLUSH_CHARACTERS) flush();
      if (stream.writableNeedDrain) await once(stream, 'drain');
      stream = wanted;
      if (pending === '') setImmediate(flush);
      pending += `${json ? JSON.stringify(line) : prefix + shown(line, stream)}\n`;
    }
  } finally {
    flush();
  }
}
