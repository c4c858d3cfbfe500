import { unescape as decoded } from 'node:querystring';

const LOGIN = new RegExp(
  [
    // Over HTTP a user alone is often a token. A backslash ends the host there, so it ends the login too.
    String.raw`(?<=https?:/{2,9})[^/\\?#]+(?=@)`,
    // Elsewhere it is a name, as in ssh://git@host.
    String.raw`(?<=://)[^/\\?#:]{0,256}:[^/\\?#]*(?=@)`,
    // What follows the colon is no port, so it is a password in which / ? or # was not escaped.
    String.raw`(?<=://)[^/\\?#:[]{0,256}:(?!\d*(?:[/\\?#\s]|$))\S{1,256}(?=@)`,
  ].join('|'),
  'gi',
);

/** A URL's login as the value of an `Authorization` header. Undefined if it has none. */
export function basicAuthorization({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(`${decoded(username)}:${decoded(password)}`).toString('base64')}`;
}

/** For showing a text that may be or hold a URL. */
export function hideLogins(text: string): string {
  return text.replace(LOGIN, '***');
}
