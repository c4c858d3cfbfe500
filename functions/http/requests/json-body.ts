import { messageOf } from '../../../shared/runtime/errors.js';
import { decodeTypedText } from '../../../shared/runtime/typed-text.js';
import { ApiError, badRequest } from '../api-error.js';
import type { HttpInput } from '../route.js';
import { limitedBody, type SizeLimit } from './limited-body.js';

function checkDepth(text: string, what: string, maxDepth: number): void {
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === '\\') at++;
    } else if (character === '{' || character === '[') {
      if (++depth > maxDepth)
        throw badRequest(`${what} is nested more than ${maxDepth} deep (BATON_MAX_JSON_DEPTH).`);
    } else if (character === '}' || character === ']') {
      depth--;
    }
  }
}

// V8 quotes the text around a fault, which may hold a secret; so only its own words and the place are kept.
function describeSyntaxError(text: string, error: unknown): string {
  const message = messageOf(error);
  const [, token, context = ''] =
    /^Unexpected token '(.+?)', (?:\.\.\.)?"(.*)"(?:\.\.\.)? is not valid JSON$/s.exec(message) ?? [];
  const [, fault, position] = /^(.*?)(?: in JSON)? at position (\d+)/.exec(message) ?? [];
  if (!token && !fault) return text.trim() ? 'it ends too early' : 'it is empty';
  const at = token ? text.indexOf(token, text.indexOf(context)) : Number(position);
  const lines = text.slice(0, at).split('\n');
  const hint = fault?.includes('control character') ? ' (write a line break as \\n and a tab as \\t)' : '';
  return `${fault ?? `Unexpected ${token}`} at line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}${hint}`;
}

export function parseJson(text: string, what: string, maxDepth: number): unknown {
  checkDepth(text, what, maxDepth);
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new ApiError(
      400,
      'invalid_json',
      `${what} is not valid JSON: ${describeSyntaxError(text, error)}.`,
    );
  }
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
