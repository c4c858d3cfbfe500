import type { IncomingMessage } from 'node:http';
import type { LogLine } from '../contracts/job.js';
import { pause } from '../runtime/waiting.js';
import type { Connection } from './connection.js';
import { Unreachable } from './errors.js';
import { bodyOf } from './exchange.js';

export interface LogOptions {
  /** Go on until the job ends. Default true. */
  follow?: boolean | undefined;
  /** Start with the last so many lines. */
  tail?: number | undefined;
  /** Only the lines of the node with this rank. `tail` then counts those. */
  node?: number | undefined;
  /** Only the lines that hold this text, in any case and whatever their colours. */
  search?: string | undefined;
}

const RECONNECT_DELAY_MS = 200;

async function* wholeLinesOf(response: IncomingMessage): AsyncGenerator<string[]> {
  const decoder = new TextDecoder();
  let partial = '';
  for await (const chunk of bodyOf(response)) {
    const lines = (partial + decoder.decode(chunk, { stream: true })).split('\n');
    partial = lines.pop() ?? '';
    yield lines;
  }
}

/** Every line once and in order, however often the connection breaks. */
export async function* readLog(
  connection: Connection,
  path: string,
  { follow = true, tail, node, search: q }: LogOptions,
): AsyncGenerator<LogLine> {
  let after: number | undefined;
  for (;;) {
    const query = { format: 'json', follow, node, q, after, tail: after === undefined ? tail : undefined };
    const response = await connection.retrying(() => connection.open('GET', path, { query }), {
      patient: follow,
    });
    try {
      let event = '';
      for await (const lines of wholeLinesOf(response)) {
        for (const line of lines) {
          if (line === '') event = '';
          else if (line.startsWith('event:')) event = line.slice('event:'.length).trim();
          else if (!follow || (event === '' && line.startsWith('data:'))) {
            const entry: LogLine = JSON.parse(follow ? line.slice('data:'.length) : line);
            after = entry.line;
            yield entry;
          }
          if (event === 'done') return;
        }
      }
      if (!follow) return;
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
    }
    await pause(RECONNECT_DELAY_MS);
  }
}
