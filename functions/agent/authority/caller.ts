import { knownTokens } from '../../access/known-tokens.js';
import { ApiError } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import type { Caller } from '../../route.js';
import type { AgentCaller } from './context.js';

/** Whoever has Redis's URL or the admin token has no need to forge anything, so this key is no secret. */
const TRUSTED_KEY = 'trusted';

/** A direct worker: it has the URLs of Redis and the store, and runs the handlers in its own process. */
export function inProcessCaller(tokenId: string | null): AgentCaller {
  return { tokenId, signingKey: TRUSTED_KEY, isGuest: false, isConfined: false, viaApi: false };
}

/** Each token's key is the salt in its record, which outlasts Redis and which no joined worker can read. */
export async function agentCallerOf({ role, tokenId }: Caller, deps: Deps): Promise<AgentCaller> {
  const record = tokenId ? await knownTokens(deps).find(tokenId) : undefined;
  if (record?.launch) throw new ApiError(403, 'forbidden', 'A launch token must be exchanged first.');
  const machine = record?.pool ? { pool: record.pool, worker_id: record.name } : undefined;
  return {
    tokenId,
    machine,
    signingKey: record?.salt ?? TRUSTED_KEY,
    isGuest: role === 'guest' && !machine,
    isConfined: role === 'guest' || (role === 'worker' && !deps.settings.legacyJoin),
    viaApi: true,
  };
}
