import type { IncomingMessage } from 'node:http';
import type { Writable } from 'node:stream';
import { machineTokenKind } from '../../shared/contracts/launch.js';
import { ADMIN, identify, unauthorized } from '../access/identify.js';
import { knownTokens } from '../access/known-tokens.js';
import { identifyByCookie } from '../access/session-cookie.js';
import { ApiError } from '../api-error.js';
import type { Deps } from '../deps.js';
import type { Caller, Route } from '../route.js';

const STRANGER: Caller = { role: 'user', name: '', tokenId: null };

async function authenticate(
  token: string | undefined,
  { headers }: IncomingMessage,
  deps: Deps,
): Promise<Caller> {
  const caller = await (token ? identify(token, deps) : identifyByCookie(headers, deps));
  if (caller) return caller;
  throw unauthorized('This needs a token: send "Authorization: Bearer TOKEN", or set BATON_TOKEN.');
}

/** Who is calling. Throws unless they have one of the roles, or are an admin. */
export async function authorize(
  request: IncomingMessage,
  roles: Route['roles'],
  deps: Deps,
): Promise<Caller> {
  const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
  // A launched worker is known by its token even while authentication is off.
  if (!deps.settings.adminToken && !machineTokenKind(token)) return ADMIN;
  if (roles === 'anyone') return STRANGER;
  const caller = await authenticate(token, request, deps);
  if (caller.role === 'admin' || roles.includes(caller.role)) return caller;
  const needed = [...roles, 'admin'].join(' or ');
  throw new ApiError(403, 'forbidden', `This needs a token with the role ${needed}, not ${caller.role}.`);
}

/** Breaks a log stream, a transfer or a tunnel when the token that opened it is revoked. */
export function closeOnRevocation(connection: Writable, { tokenId }: Caller, deps: Deps): void {
  if (!tokenId || connection.destroyed) return;
  connection.once(
    'close',
    knownTokens(deps).onRevoked(tokenId, () => connection.destroy()),
  );
}
