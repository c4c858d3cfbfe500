import { TOKEN_REVOKED } from '../../shared/contracts/access.js';
import { ApiError } from '../api-error.js';
import type { Deps } from '../deps.js';
import type { Caller } from '../route.js';
import { isSameSecret, isTokenOf, type TokenRecord, tokenIdOf } from '../state/records/tokens.js';
import { knownTokens } from './known-tokens.js';

export const ADMIN: Caller = { role: 'admin', name: null, tokenId: null };

export function unauthorized(message: string): ApiError {
  return new ApiError(401, 'unauthorized', message);
}

/** For someone who has shown that they hold this token. */
export async function callerOf({ token_id, name, role }: TokenRecord, deps: Deps): Promise<Caller> {
  if (await knownTokens(deps).isRevoked(token_id))
    throw new ApiError(401, TOKEN_REVOKED, 'This token was revoked. Ask an admin for a new one.');
  return { role, name, tokenId: token_id };
}

export async function identify(token: string, deps: Deps): Promise<Caller> {
  const { adminToken } = deps.settings;
  if (!adminToken || isSameSecret(token, adminToken)) return ADMIN;
  const tokenId = tokenIdOf(token);
  const record = tokenId && (await knownTokens(deps).find(tokenId));
  if (record && isTokenOf(record, token)) return callerOf(record, deps);
  throw unauthorized('This token is not valid here. Check that it was copied whole.');
}
