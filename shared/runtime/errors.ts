/** A mistake that the user can mend. Commands print its message without a stack trace. */
export class UserError extends Error {
  override name = 'UserError';
}

/** Something Baton depends on is away for now. The same call may succeed later. */
export class Outage extends Error {
  override name = 'Outage';
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // A failed connection to a name with several addresses has only a code.
  return error.message || codeOf(error) || error.name;
}

/** The system error code, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}
