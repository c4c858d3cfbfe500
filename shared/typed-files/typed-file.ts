import { readFileSync, statSync } from 'node:fs';
import { codeOf, messageOf, UserError } from '../runtime/errors.js';
import { cleanTypedText, decodeTypedText } from '../runtime/typed-text.js';
import { formatBytes, MIB } from '../runtime/units.js';

const LARGEST_BYTES = 64 * MIB;
const REASONS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission denied',
};

/** A text file that a person wrote, or standard input for "-". `called` is what an error calls it. */
export function readTypedFile(path: string, called = path): string {
  try {
    const size = path === '-' ? 0 : statSync(path).size;
    if (size > LARGEST_BYTES)
      throw new Error(`at ${formatBytes(size)} it is too large to be part of a request`);
    return cleanTypedText(decodeTypedText(readFileSync(path === '-' ? 0 : path)));
  } catch (error) {
    throw new UserError(`Cannot read ${called}: ${REASONS[codeOf(error) ?? ''] ?? messageOf(error)}.`);
  }
}
