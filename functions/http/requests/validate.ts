import type { z } from 'zod';
import { suggestion } from '../../../shared/runtime/suggestion.js';
import { badRequest, quoted } from '../../api-error.js';

function nameOf(path: PropertyKey[], whole: string): string {
  const name = path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step).slice(0, 80)}`))
    .join('');
  return name.replace(/^\./, '') || whole;
}

function describe(
  issue: z.core.$ZodIssue,
  whole: string,
  knownAt: (path: PropertyKey[]) => string[],
): string {
  const name = nameOf(issue.path, whole);
  if (issue.code === 'unrecognized_keys') {
    const [unknown = ''] = issue.keys;
    const place = issue.path.length > 0 ? ` in ${name}` : '';
    return `Unknown field ${quoted(unknown)}${place}.${suggestion(unknown, knownAt(issue.path))}`;
  }
  const message = (issue.code === 'invalid_key' ? issue.issues[0]?.message : undefined) ?? issue.message;
  return message.startsWith('must') ? `${name} ${message}.` : `${name}: ${message}.`;
}

/**
 * Parses a value, or throws a 400 that names the fields at fault. `knownAt` gives the names to suggest, and
 * `within` the value's own path if it is a part of the whole.
 */
export function validate<T>(
  schema: z.ZodType<T>,
  value: unknown,
  whole: string,
  knownAt: (path: PropertyKey[]) => string[] = () => [],
  within: PropertyKey[] = [],
): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues
    .slice(0, 3)
    .map((issue) => describe({ ...issue, path: [...within, ...issue.path] }, whole, knownAt));
  throw badRequest([...new Set(faults)].join(' '));
}
