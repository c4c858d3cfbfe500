/** An answer of the form `{"error": {"code", "message"}}`. The message names the cause and the remedy. */
export class ApiError extends Error {
  override name = 'ApiError';

  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export function badRequest(message: string): ApiError {
  return new ApiError(400, 'invalid_request', message);
}

export function tooLarge(message: string): ApiError {
  return new ApiError(413, 'too_large', message);
}

export function conflict(code: string, message: string): ApiError {
  return new ApiError(409, code, message);
}

/** A user's text inside a message, short enough to read. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}
