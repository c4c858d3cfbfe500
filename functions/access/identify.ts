import { TOKEN_REVOKED, tokenIdOf } from '../../shared/contracts/access.js';
import { machineTokenKind } from '../../shared/contracts/launch.js';
import { ApiError } from '../api-error.js';
import type { Deps } from '../deps.js';
import type { Caller } from '../route.js';
import { isSameSecret, isTokenOf, type TokenRecord } from '../state/records/tokens.js';
import { knownTokens } from './known-tokens.js';
import { hasExpired, launchTokenSpent } from './machine-tokens.js';

export const ADMIN: Caller = { role: 'admin', name: null, tokenId: null };

export function unauthorized(message: string): ApiError {
  return new ApiError(401, 'unauthorized', message);
}

/** For someone who has shown that they hold this token. */
export async function callerOf(record: TokenRecord, deps: Deps): Promise<Caller> {
  const { token_id, name, role, pool, launch } = record;
  if (!hasExpired(record) && !(await knownTokens(deps).isRevoked(token_id)))
    return { role, name, tokenId: token_id };
  if (launch) throw launchTokenSpent();
  const why = pool
    ? 'This token has ended with its machine.'
    : 'This token was revoked. Ask an admin for a new one.';
  throw new ApiError(401, TOKEN_REVOKED, why);
}

export async function identify(token: string, deps: Deps): Promise<Caller> {
  const { adminToken } = deps.settings;
  if (adminToken ? isSameSecret(token, adminToken) : !machineTokenKind(token)) return ADMIN;
  const tokenId = tokenIdOf(token);
  const record = tokenId && (await knownTokens(deps).find(tokenId));
  if (record && isTokenOf(record, token)) return callerOf(record, deps);
  throw unauthorized('This token is not valid here. Check that it was copied whole.');
}
