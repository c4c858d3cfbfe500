import { once } from 'node:events';
import type { Request, Response } from 'express';
import { BadFormat, NewerFormat } from '../../shared/contracts/stored-format.js';
import { messageOf, Outage } from '../../shared/runtime/errors.js';
import type { Logger } from '../../shared/runtime/logger.js';
import { ObjectMissing, StoreRefused } from '../../shared/storage/store.js';
import { ApiError, badRequest } from '../api-error.js';
import type { HttpResult } from '../route.js';

// Long enough for a client that is still sending to read the refusal.
const LINGER_MS = 2000;

export async function sendResult(
  response: Response,
  { status, headers = {}, json, stream }: HttpResult,
  signal: AbortSignal,
): Promise<void> {
  const begin = (): unknown => response.headersSent || response.writeHead(status, headers);
  if (json !== undefined) {
    response.status(status).set(headers).json(json);
    return;
  }
  for await (const chunk of stream ?? []) {
    begin();
    if (response.req.method === 'HEAD') break;
    if (!response.write(chunk)) await once(response, 'drain', { signal });
  }
  begin();
  response.end();
}

function asApiError(error: unknown): ApiError | undefined {
  if (error instanceof ApiError) return error;
  if (error instanceof Outage)
    return new ApiError(503, 'unavailable', `${error.message}. Try again shortly.`);
  if (error instanceof StoreRefused) return new ApiError(503, 'store_refused', error.message);
  if (error instanceof BadFormat || error instanceof ObjectMissing)
    return new ApiError(500, 'stored_data_damaged', error.message);
  if (error instanceof NewerFormat) return new ApiError(500, 'newer_format', error.message);
  if (error instanceof URIError) return badRequest('The path has a malformed %-escape.');
  const status = (error as { status?: unknown } | null)?.status;
  return typeof status === 'number' && status < 500
    ? new ApiError(status, 'invalid_request', messageOf(error))
    : undefined;
}

/** Discards the rest of a refused body for a moment, and then hangs up on it. */
function dropUnreadBody(request: Request): void {
  if (request.complete) return;
  const hangUp = setTimeout(() => request.socket.destroy(), LINGER_MS).unref();
  request.resume().once('end', () => clearTimeout(hangUp));
}

export function sendError(request: Request, response: Response, error: unknown, log: Logger): void {
  const known = asApiError(error);
  if (response.destroyed) return;
  if (!known || known.status === 500) {
    const stack = known ? undefined : (error as Error | undefined)?.stack;
    log.error(
      { method: request.method, path: request.path, cause: messageOf(error), stack },
      'a request failed',
    );
  }
  // A download that ends cleanly would pass for a whole one.
  if (response.headersSent) return void response.destroy();
  const { status, code, message } =
    known ??
    new ApiError(500, 'internal', "Baton failed on this request. The control plane's log has the cause.");
  if (status === 503 || status === 429) response.set('retry-after', '1');
  if (status === 401) response.set('www-authenticate', 'Bearer');
  response.status(status).json({ error: { code, message } });
  dropUnreadBody(request);
}
