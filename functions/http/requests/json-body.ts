import { messageOf } from '../../../shared/runtime/errors.js';
import { decodeTypedText, placeIn } from '../../../shared/runtime/typed-text.js';
import { ApiError } from '../../api-error.js';
import type { HttpInput } from '../../route.js';
import { outlineJson } from './json-outline.js';
import { limitedBody, type SizeLimit } from './limited-body.js';

// How many characters before an unexpected one V8 quotes, if there are more.
const QUOTED_BEFORE = 10;

/** Text that is not JSON, and where in it the fault is. */
export class InvalidJson extends ApiError {
  constructor(
    message: string,
    readonly at: number,
  ) {
    super(400, 'invalid_json', message);
  }
}

// V8 quotes the text around a fault, which may hold a secret; so only its own words and the place are kept.
function explain(error: unknown, part: string, { what, whole, start }: Origin): InvalidJson {
  const invalid = (why: string, at: number) => new InvalidJson(`${what} is not valid JSON: ${why}.`, at);
  const message = messageOf(error);
  const [, token, isCut, context = ''] =
    /^Unexpected token '(.+?)', (\.\.\.)?"(.*)"(?:\.\.\.)? is not valid JSON$/s.exec(message) ?? [];
  const [, fault, position] = /^(.*?)(?: in JSON)? at position (\d+)/.exec(message) ?? [];
  if (!token && !fault) return invalid(part.trim() ? 'it ends too early' : 'it is empty', whole.length);
  const searchFrom = part.indexOf(context) + (isCut && context[QUOTED_BEFORE] === token ? QUOTED_BEFORE : 0);
  const at = start + (token ? part.indexOf(token, searchFrom) : Number(position));
  const { line, column } = placeIn(whole, at);
  const hint = fault?.includes('control character') ? ' (write a line break as \\n and a tab as \\t)' : '';
  return invalid(`${fault ?? `Unexpected ${token}`} at line ${line}, column ${column}${hint}`, at);
}

interface Origin {
  what: string;
  /** The text that the sender wrote, and where in it the part starts. */
  whole: string;
  start: number;
}

/** For text that `outlineJson` has found to be within the limits. */
export function parseJsonPart(part: string, origin: Origin): unknown {
  try {
    return JSON.parse(part);
  } catch (error) {
    throw explain(error, part, origin);
  }
}

/** For text that is known to be short. */
export function parseJson(text: string, what: string, maxDepth: number): unknown {
  outlineJson(text, { what, maxDepth });
  return parseJsonPart(text, { what, whole: text, start: 0 });
}

/** The body as text, whatever its Content-Type says, so that plain `curl -d` works. */
export async function readBodyText(input: HttpInput, limit: SizeLimit): Promise<string> {
  const chunks: Buffer[] = [];
  for await (const chunk of limitedBody(input, limit)) chunks.push(chunk);
  try {
    return decodeTypedText(Buffer.concat(chunks));
  } catch (error) {
    throw new ApiError(400, 'invalid_json', `The body is not valid JSON: ${messageOf(error)}.`);
  }
}
