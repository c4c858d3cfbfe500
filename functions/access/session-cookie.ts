import { createHmac } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Deps } from '../deps.js';
import type { Caller } from '../route.js';
import { isSameSecret, type TokenRecord } from '../state/records/tokens.js';
import { ADMIN, callerOf, unauthorized } from './identify.js';
import { knownTokens } from './known-tokens.js';

const NAME = 'baton_session';
const LIFETIME_SECONDS = 30 * 86_400;
// The format, whose session it is, when it ends, and a signature of those three.
const COOKIE = new RegExp(`(?:^|; *)${NAME}=(1\\.(admin|[0-9a-f]{12})\\.(\\d+))\\.([\\w-]+)`);

/** Every replica can check it. The salted hash keeps a user from testing guesses at the admin token against it. */
function signatureOf(claim: string, record: TokenRecord | undefined, { settings }: Deps): string {
  const key = `${settings.adminToken}\n${record?.sha256 ?? ''}`;
  return createHmac('sha256', key).update(claim).digest('base64url');
}

function setCookie(value: string, seconds: number, headers: IncomingHttpHeaders, { settings }: Deps): string {
  // TLS may end at a proxy, and the browser then names the scheme that it sees.
  const secure = settings.tlsCertFile || headers.origin?.startsWith('https:') ? '; Secure' : '';
  return `${NAME}=${value}; Path=/; Max-Age=${seconds}; HttpOnly; SameSite=Strict${secure}`;
}

/** The Set-Cookie value. It does not hold the token, as browsers send cookies to every port of a host. */
export async function signInCookie(
  caller: Caller,
  headers: IncomingHttpHeaders,
  deps: Deps,
): Promise<string> {
  const record = caller.tokenId ? await knownTokens(deps).find(caller.tokenId) : undefined;
  const claim = `1.${caller.tokenId ?? 'admin'}.${Math.floor(Date.now() / 1000) + LIFETIME_SECONDS}`;
  return setCookie(`${claim}.${signatureOf(claim, record, deps)}`, LIFETIME_SECONDS, headers, deps);
}

export function signOutCookie(headers: IncomingHttpHeaders, deps: Deps): string {
  return setCookie('', 0, headers, deps);
}

/** Undefined if there is no cookie. */
export async function identifyByCookie(
  headers: IncomingHttpHeaders,
  deps: Deps,
): Promise<Caller | undefined> {
  const [, claim, tokenId = '', endsAt, signature = ''] = COOKIE.exec(headers.cookie ?? '') ?? [];
  if (!claim) return undefined;
  const record = tokenId === 'admin' ? undefined : await knownTokens(deps).find(tokenId);
  const isValid =
    (record || tokenId === 'admin') &&
    isSameSecret(signature, signatureOf(claim, record, deps)) &&
    Number(endsAt) * 1000 > Date.now();
  if (!isValid) throw unauthorized('This session has ended. Sign in again.');
  return record ? callerOf(record, deps) : ADMIN;
}
