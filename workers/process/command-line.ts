import { formatBytes, KIB } from '../../shared/runtime/units.js';
import { JobFailure } from '../failures.js';
import type { Variables } from './worker-variables.js';

const REFERENCE = /\$\{([A-Za-z_]\w*)\}/g;
// Linux's MAX_ARG_STRLEN, which counts the name, the equals sign and a closing NUL.
const LONGEST_VARIABLE_BYTES = 128 * KIB;

export function namesReferencedIn(text: string): string[] {
  return [...text.matchAll(REFERENCE)].map(([, name = '']) => name);
}

/** Replaces `${NAME}` where NAME is one of the variables, and leaves it alone otherwise. */
export function expand(words: string[], variables: Variables): string[] {
  return words.map((word) =>
    word.replace(REFERENCE, (whole, name: string) =>
      Object.hasOwn(variables, name) ? String(variables[name]) : whole,
    ),
  );
}

export function checkVariableSizes(variables: Variables): void {
  for (const [name, value] of Object.entries(variables)) {
    const bytes = Buffer.byteLength(`${name}=${value}`);
    if (bytes < LONGEST_VARIABLE_BYTES) continue;
    throw new JobFailure(
      'script_failed',
      `the script cannot be started: ${name} is ${formatBytes(bytes)}, and the system allows a variable ` +
        `${formatBytes(LONGEST_VARIABLE_BYTES)}. Send large data as a file in the project, or as the dataset.`,
    );
  }
}
