import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { loadSettings, type Settings } from '../config/settings.js';
import { percentEncoded } from '../contracts/file-urls.js';
import { pause } from '../runtime/waiting.js';
import { ApiError, Unreachable } from './errors.js';
import { exchange, refusalOf, textOf } from './exchange.js';

export interface ClientOptions {
  /** Default: BATON_URL, or http://127.0.0.1:8080. */
  url?: string | undefined;
  /** Default: BATON_TOKEN. */
  token?: string | undefined;
  /** How long a call is retried while Baton is away. Default 300. Waits and followed logs never give up. */
  retrySeconds?: number;
  /** The same, for as long as this client has never had an answer: the URL may be wrong. Default 10. */
  firstContactSeconds?: number;
  /** Told once for each call that has to wait for Baton to come back. */
  onOutage?: (error: Unreachable) => void;
}

export interface Call {
  query?: Record<string, string | string[] | number | boolean | undefined>;
  json?: unknown;
  stream?: Readable;
  bytes?: Buffer;
  headers?: OutgoingHttpHeaders;
  serverWaitMs?: number;
  signal?: AbortSignal;
  /** Outlasts any outage. */
  patient?: boolean;
  /** On a retry, this status shows that an earlier try took effect and only its answer was lost. */
  alreadyDone?: number;
}

/** A group may be named `.` or `..`, which a server would read as a step in the path. */
function withDotsEscaped(path: string): string {
  return path.replace(/(?<=\/)\.\.?(?=\/|$)/g, (dots) => dots.replaceAll('.', '%2E'));
}

/** Not with URLSearchParams, which would spoil a file name that is not UTF-8. */
function queryText(query: Call['query'] = {}): string {
  const pairs = Object.entries(query).flatMap(([name, given]) =>
    [given ?? []].flat().map((value) => `${name}=${percentEncoded(String(value))}`),
  );
  return pairs.length > 0 ? `?${pairs.join('&')}` : '';
}

/** Requests to one API, retried while it is away. */
export class Connection {
  readonly settings: Settings;
  readonly url: string;
  private hasAnswered = false;
  private readonly closing = new AbortController();

  constructor(private readonly options: ClientOptions) {
    this.settings = loadSettings(process.env, { url: options.url, token: options.token || undefined });
    const { origin, pathname } = new URL(this.settings.url);
    this.url = origin + pathname.replace(/\/+$/, '');
  }

  /** The API is gone for good: calls throw this in place of waiting for it. */
  giveUp(reason: Unreachable): void {
    this.closing.abort(reason);
  }

  /** One try. Throws unless the answer is a success. */
  async open(method: string, path: string, call: Call = {}): Promise<IncomingMessage> {
    const url = new URL(this.url);
    const target = this.url.slice(url.origin.length) + withDotsEscaped(path) + queryText(call.query);
    const text = JSON.stringify(call.json) as string | undefined;
    const headers = {
      ...(this.settings.token && { authorization: `Bearer ${this.settings.token}` }),
      ...(text && { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) }),
      ...call.headers,
    };
    const { serverWaitMs, signal } = call;
    const response = await exchange(
      { method, url, path: target, headers, body: call.stream ?? call.bytes ?? text, serverWaitMs, signal },
      this.settings,
    );
    this.hasAnswered = true;
    if ((response.statusCode ?? 0) >= 300) throw await refusalOf(response, url.origin);
    return response;
  }

  /** Repeats `work`, which must be safe to repeat, while it throws Unreachable. */
  async retrying<T>(work: (isRetry: boolean) => Promise<T>, { patient, signal }: Call = {}): Promise<T> {
    const { retrySeconds = 300, firstContactSeconds = Math.min(10, retrySeconds), onOutage } = this.options;
    let firstFailureAt: number | undefined;
    for (let tries = 1; ; tries++) {
      this.closing.signal.throwIfAborted();
      try {
        return await work(tries > 1);
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof Unreachable)) throw error;
        firstFailureAt ??= performance.now();
        const limit = !this.hasAnswered
          ? firstContactSeconds
          : patient
            ? Number.POSITIVE_INFINITY
            : retrySeconds;
        if (performance.now() - firstFailureAt >= limit * 1000) throw error;
        // One failure may be no more than an idle connection that the server had closed.
        if (tries === 2) onOutage?.(error);
        await pause(Math.min(25 * 2 ** tries, 1000) * (0.5 + Math.random() / 2), signal);
      }
    }
  }

  /** The JSON answer, or null if it has no body. */
  call<T>(method: string, path: string, call: Call = {}): Promise<T> {
    return this.retrying(async (isRetry) => {
      try {
        return JSON.parse((await textOf(await this.open(method, path, call))) || 'null');
      } catch (error) {
        if (isRetry && error instanceof ApiError && error.status === call.alreadyDone) return null;
        if (!(error instanceof SyntaxError)) throw error;
        throw new ApiError(
          200,
          'unexpected_answer',
          `${this.url} did not answer in JSON. Is that Baton's address?`,
        );
      }
    }, call);
  }
}
