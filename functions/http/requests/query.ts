import { z } from 'zod';
import { readBoolean } from '../../../shared/config/value-kinds.js';

const LONGEST_WAIT_SECONDS = 86_400;

// Numbers and truth values arrive as text. Converting first lets the OpenAPI document give their real types.
function numeric(text: unknown): unknown {
  return typeof text === 'string' && text.trim() !== '' ? Number(text) : text;
}

export function wholeParameter(least: number, most = Number.MAX_SAFE_INTEGER): z.ZodType<number> {
  const expected = `must be a whole number ${most === Number.MAX_SAFE_INTEGER ? `of ${least} or more` : `from ${least} to ${most}`}`;
  return z.preprocess(numeric, z.int(expected).min(least, expected).max(most, expected));
}

export const truthParameter = z.preprocess(
  (text) => (typeof text === 'string' ? (readBoolean(text) ?? text) : text),
  z.boolean('must be true or false'),
);

const expectedWait = `must be a number of seconds from 0 to ${LONGEST_WAIT_SECONDS}`;
export const waitParameter = z
  .preprocess(numeric, z.number(expectedWait).min(0, expectedWait).max(LONGEST_WAIT_SECONDS, expectedWait))
  .describe('Delay the answer until it has ended, for up to this many seconds');

export const textParameter = z.string('must be given once').max(1024, 'must be at most 1024 characters');

/** A client may send the path of its file. Only the last part counts. */
export const filenameParameter = textParameter
  .transform((path) => path.split(/[/\\]/).at(-1) ?? '')
  .refine(
    (name) => !/^\.{0,2}$|\p{Cc}/u.test(name) && Buffer.byteLength(name) <= 255,
    'must be a file name of at most 255 bytes, such as data.zip',
  )
  .meta({
    description: 'At most 255 bytes. A name ending in .zip, .tar, .tar.gz or .tgz is unpacked on the worker',
    pattern: String.raw`(^|[/\\])(?!\.\.?$)[^/\\\x00-\x1f\x7f-\x9f]{1,255}$`,
  });
