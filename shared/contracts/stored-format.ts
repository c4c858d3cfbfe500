import { z } from 'zod';

/** Stored data that cannot be decoded. */
export class BadFormat extends Error {
  override name = 'BadFormat';
}

/** Data from a later Baton. It is not damaged, so nothing may replace or delete it. */
export class NewerFormat extends Error {
  override name = 'NewerFormat';

  constructor(what: string, found: number, known: number) {
    super(`${what} has format ${found}, and this Baton reads up to format ${known}. Upgrade Baton.`);
  }
}

/** Checks the `format` field of a stored value or queue message, and then its shape. */
export function decodeVersioned<T>(schema: z.ZodType<T>, known: number, what: string, value: unknown): T {
  const found = (value as { format?: unknown } | null | undefined)?.format;
  if (typeof found === 'number' && found > known) throw new NewerFormat(what, found, known);
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new BadFormat(`${what} is damaged: ${z.prettifyError(parsed.error).slice(0, 300)}`);
}

export function decodeStoredJson<T>(schema: z.ZodType<T>, known: number, what: string, bytes: Buffer): T {
  let value: unknown;
  try {
    value = JSON.parse(bytes.toString());
  } catch {
    throw new BadFormat(`${what} is damaged: it is not JSON`);
  }
  return decodeVersioned(schema, known, what, value);
}
