import type { IncomingMessage } from 'node:http';
import type { NetworkSettings } from '../config/settings.js';
import { TOKEN_REVOKED } from '../contracts/access.js';
import { UserError } from '../runtime/errors.js';
import { ApiError } from './errors.js';
import { type Exchange, exchange, refusalOf } from './exchange.js';

export interface LinkCall extends Partial<Pick<Exchange, 'method' | 'body' | 'serverWaitMs' | 'signal'>> {
  query?: Record<string, string | number | undefined>;
}

/** A joined worker's way to the API. It retries nothing: the worker knows what is worth waiting for. */
export class JoinLink {
  readonly url: string;
  readonly headers: Record<string, string>;
  private readonly revocation = new AbortController();
  /** Aborts when the API says that the token was revoked. */
  readonly revoked: AbortSignal = this.revocation.signal;

  constructor(
    url: string,
    token: string | undefined,
    readonly network: NetworkSettings,
  ) {
    const { origin, pathname } = new URL(url);
    this.url = origin + pathname.replace(/\/+$/, '');
    this.headers = token ? { authorization: `Bearer ${token}` } : {};
  }

  /** Throws unless the answer is a success. */
  async open(path: string, { query = {}, method = 'GET', ...call }: LinkCall = {}): Promise<IncomingMessage> {
    const url = new URL(this.url + path);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.append(name, `${value}`);
    const response = await exchange({ method, url, headers: this.headers, ...call }, this.network);
    if ((response.statusCode ?? 0) >= 300) throw await this.refusalOf(response);
    return response;
  }

  async refusalOf(response: IncomingMessage): Promise<Error> {
    const refusal = await refusalOf(response, this.url);
    if (refusal instanceof ApiError && refusal.code === TOKEN_REVOKED)
      this.revocation.abort(
        new UserError(`${this.url} has revoked this worker's token. Join with a new one.`),
      );
    return refusal;
  }
}
