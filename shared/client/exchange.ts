import type { ClientRequest, IncomingMessage, OutgoingHttpHeaders, RequestOptions } from 'node:http';
import { createRequire } from 'node:module';
import type { Readable } from 'node:stream';
import type { NetworkSettings } from '../config/settings.js';
import { tlsFaultOf, trustedAuthorities } from '../runtime/authorities.js';
import { codeOf, messageOf, UserError } from '../runtime/errors.js';
import { formatDuration } from '../runtime/units.js';
import { ApiError, Unreachable } from './errors.js';

export interface Exchange {
  method: string;
  url: URL;
  /** Replaces the URL's path and query. It is sent as it is, where a URL would drop a part that is `.` or `..`. */
  path?: string | undefined;
  headers: OutgoingHttpHeaders;
  body?: string | Buffer | Readable | undefined;
  /** How long the server may work or wait before it answers. It is added to the stall timeout. */
  serverWaitMs?: number | undefined;
  signal?: AbortSignal | undefined;
}

const ERROR_BODY_LIMIT = 2 ** 16;
const TRY_AGAIN = [408, 502, 503, 504];

// Importing node:http as a module also loads the fetch implementation on newer Nodes, which slows every command.
const load = createRequire(import.meta.url);

function failureOf(error: unknown, origin: string): Error {
  const tlsFault = tlsFaultOf(error);
  if (tlsFault) return new UserError(`No secure connection to ${origin}: ${tlsFault}.`);
  const cause = codeOf(error) === 'ECONNREFUSED' ? 'nothing is listening there' : messageOf(error);
  return new Unreachable(`Cannot reach Baton at ${origin}: ${cause}.`, { cause: error });
}

/** One request, with no retry. Resolves when the response's head has come. */
export function exchange(
  { method, url, path = url.pathname + url.search, headers, body, serverWaitMs = 0, signal }: Exchange,
  network: NetworkSettings,
): Promise<IncomingMessage> {
  const isSecure = url.protocol === 'https:';
  const request: (url: URL, options: RequestOptions) => ClientRequest = load(
    isSecure ? 'node:https' : 'node:http',
  ).request;
  const tls = isSecure && { secureContext: trustedAuthorities() };
  return new Promise((resolve, reject) => {
    const outgoing = request(url, {
      method,
      path,
      headers,
      signal,
      timeout: network.connectTimeoutMs,
      ...tls,
    });
    let limitMs = network.connectTimeoutMs;
    outgoing.on('socket', (socket) => {
      const onConnected = (): void => {
        limitMs = network.stallTimeoutMs + serverWaitMs;
        socket.setTimeout(limitMs).setKeepAlive(network.keepaliveMs > 0, network.keepaliveMs);
      };
      if (socket.connecting) socket.once('connect', onConnected);
      else onConnected();
    });
    outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer for ${formatDuration(limitMs)}`)));
    outgoing.on('error', (error) => reject(failureOf(error, url.origin)));
    outgoing.on('response', (response) => {
      // A refusal may come while the body is still being sent.
      response.once('end', () => outgoing.writableEnded || outgoing.destroy());
      resolve(response);
    });
    if (typeof body !== 'object' || Buffer.isBuffer(body)) return void outgoing.end(body);
    outgoing.once('close', () => body.destroy());
    body.pipe(outgoing);
    body.once('error', (error) => {
      reject(error);
      outgoing.destroy();
    });
  });
}

/** The response's body. A connection that breaks meanwhile throws Unreachable. */
export async function* bodyOf(response: IncomingMessage): AsyncGenerator<Buffer> {
  try {
    yield* response;
  } catch (error) {
    throw new Unreachable(`The connection to Baton broke: ${messageOf(error)}.`, { cause: error });
  }
}

export async function textOf(response: IncomingMessage, limit = Number.POSITIVE_INFINITY): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of bodyOf(response)) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > limit) break;
  }
  return Buffer.concat(chunks).toString();
}

/** The error for a response that is not a success. */
export async function refusalOf(response: IncomingMessage, origin: string): Promise<Error> {
  const status = response.statusCode ?? 0;
  const text = await textOf(response, ERROR_BODY_LIMIT);
  const hint = response.headers.location
    ? `It points to ${response.headers.location}.`
    : "Is that Baton's address?";
  let [code, message] = [
    'unexpected_answer',
    `${origin} answered ${status} ${response.statusMessage}. ${hint}`,
  ];
  try {
    const { error } = JSON.parse(text);
    if (typeof error.message === 'string') ({ code, message } = error);
  } catch {
    // It came from a proxy or another server, or answers a HEAD.
  }
  return TRY_AGAIN.includes(status) ? new Unreachable(message) : new ApiError(status, code, message);
}
