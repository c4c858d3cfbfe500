// Over HTTP, a message is one line of JSON. Its `bytes`, if it has any, follow as they are.
import { PROTOCOL_FORMAT } from './calls.js';
import { MessageRefused } from './failures.js';

/** How often a connection with no events gets an empty line, so that neither a proxy nor the worker gives it up. */
export const KEEP_OPEN_MS = 5000;

export function encodeMessage(message: object): Buffer {
  const { bytes, ...fields }: { bytes?: Buffer } = message;
  const line = JSON.stringify({ format: PROTOCOL_FORMAT, ...fields });
  return bytes ? Buffer.concat([Buffer.from(`${line}\n`), bytes]) : Buffer.from(line);
}

export function decodeMessage(body: Buffer): unknown {
  const lineEnd = body.indexOf('\n');
  let fields: { format?: unknown } | null;
  try {
    fields = JSON.parse(body.toString('utf8', 0, lineEnd < 0 ? body.length : lineEnd));
  } catch {
    throw new MessageRefused('the message does not start with a line of JSON');
  }
  if (fields?.format !== PROTOCOL_FORMAT)
    throw new MessageRefused(
      `the control plane speaks format ${PROTOCOL_FORMAT} of the worker's protocol. Upgrade it before its workers.`,
    );
  return { ...fields, bytes: lineEnd < 0 ? undefined : body.subarray(lineEnd + 1) };
}
