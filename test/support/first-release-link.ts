import type { IncomingMessage } from 'node:http';
import { ApiError } from '../../shared/client/errors.js';
import { type Exchange, exchange, refusalOf } from '../../shared/client/exchange.js';
import type { NetworkSettings } from '../../shared/config/settings.js';
import { TOKEN_REVOKED } from '../../shared/contracts/access.js';
import { UserError } from '../../shared/runtime/errors.js';

export interface LinkCall extends Partial<Pick<Exchange, 'method' | 'body' | 'serverWaitMs' | 'signal'>> {
  query?: Record<string, string | number | undefined>;
}

/** The way to the API that a joined worker of the first release takes. */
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
