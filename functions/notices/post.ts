import type { Dispatcher } from 'undici';
import type { NetworkSettings } from '../../shared/config/settings.js';
import { messageOf } from '../../shared/runtime/errors.js';
import { bareHost } from '../../shared/runtime/proxies.js';
import { basicAuthorization } from '../../shared/runtime/url-login.js';
import { unlessAborted, withinTime } from '../../shared/runtime/waiting.js';

/** Why a POST failed. The cause holds no part of the URL. */
export interface Failure {
  cause: string;
  mayPass: boolean;
  /** How long the address asked to be left alone. */
  restMs: number;
}

const LONGEST_REST_MS = 3_600_000;
const PASSING_REFUSALS = [407, 408, 425, 429];

export function longestPostMs({ connectTimeoutMs, stallTimeoutMs }: NetworkSettings): number {
  return connectTimeoutMs + stallTimeoutMs;
}

/** `Retry-After` holds seconds or a date. */
export function restAskedFor(header: unknown, now = Date.now()): number {
  if (typeof header !== 'string') return 0;
  const ms = /^\s*[\d.]+\s*$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;
  return ms > 0 ? Math.min(Math.ceil(ms), LONGEST_REST_MS) : 0;
}

/** The answer's body is left unread, since a server may repeat the URL in it. */
function failureOf({ statusCode, headers }: Dispatcher.ResponseData): Failure | undefined {
  if (statusCode < 300) return undefined;
  const mayPass = statusCode >= 500 || PASSING_REFUSALS.includes(statusCode);
  const remedy = statusCode < 400 ? ', a redirect, which is not followed. Set the URL that it leads to' : '';
  return {
    cause: `it answered ${statusCode}${remedy}`,
    mayPass,
    restMs: mayPass ? restAskedFor(headers['retry-after']) : 0,
  };
}

function headersFor(url: URL): Record<string, string> {
  const authorization = basicAuthorization(url);
  return {
    'content-type': 'application/json',
    'user-agent': 'baton',
    ...(authorization && { authorization }),
  };
}

/** One try, on a connection of its own. Gives undefined if the body was accepted, and never throws. */
export async function postJson(
  url: URL,
  body: object,
  settings: NetworkSettings,
  signal: AbortSignal,
): Promise<Failure | undefined> {
  const { httpDispatcher } = await import('../../shared/runtime/http-dispatcher.js');
  const dispatcher = httpDispatcher(settings, settings.stallTimeoutMs);
  try {
    const answered = dispatcher.request({
      origin: url.origin,
      path: url.pathname + url.search,
      method: 'POST',
      headers: headersFor(url),
      body: JSON.stringify(body),
    });
    // undici's own time-outs do not end an answer that trickles in.
    const answer = await withinTime(
      unlessAborted(answered, signal),
      longestPostMs(settings),
      'it did not answer in time',
    );
    answer.body.on('error', () => {}).destroy();
    return failureOf(answer);
  } catch (error) {
    // With some services the host alone is the secret.
    return {
      cause: messageOf(error).replaceAll(bareHost(url.hostname), '(its host)'),
      mayPass: true,
      restMs: 0,
    };
  } finally {
    dispatcher.destroy().catch(() => {});
  }
}
