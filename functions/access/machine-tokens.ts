import { sha256Hex } from '../../shared/contracts/ids.js';
import { type Exchanged, machineTokenId } from '../../shared/contracts/launch.js';
import { ApiError } from '../api-error.js';
import { claimExchange } from '../state/pools/claim-exchange.js';
import type { Backends } from '../state/records/job-records.js';
import { serialOf } from '../state/records/machines.js';
import { isTokenOf, newToken, readToken, storeToken, type TokenRecord } from '../state/records/tokens.js';
import { noteRevoked } from '../state/tokens/note-revoked.js';

export function launchTokenSpent(): ApiError {
  return new ApiError(
    401,
    'unauthorized',
    'This launch token has been used, has expired, or is that of a machine that its pool has given up. Each starts one worker, once.',
  );
}

export function hasExpired({ launch }: TokenRecord): boolean {
  return launch !== undefined && Date.parse(launch.expires_at) < Date.now();
}

/** Gives a launched worker its credential. The call may be repeated with the same secret, but not with another. */
export async function exchangeLaunchToken(
  { redis, store }: Backends,
  launchRecord: TokenRecord,
  secret: string,
): Promise<Exchanged> {
  const { name: worker_id, role, pool, launch, salt } = launchRecord;
  if (!launch || hasExpired(launchRecord)) throw launchTokenSpent();
  const tokenId = machineTokenId('credential', serialOf(worker_id));
  const { token, record } = newToken({ name: worker_id, role }, tokenId, { secret, salt });
  // The store knows of an exchange that Redis has forgotten, and Redis decides between two at once.
  const stored = await readToken(store, tokenId);
  if (stored && !isTokenOf(stored, token)) throw launchTokenSpent();
  const { status } = await claimExchange(redis, { worker_id, digest: sha256Hex(token) });
  if (status === 'spent') throw launchTokenSpent();
  await storeToken(store, { ...record, pool });
  await noteRevoked(redis, { token_ids: [launchRecord.token_id] });
  return { token, terms: launch.terms };
}

/** Revokes them in Redis alone. In the store they end later, when the machine's records are deleted. */
export async function endMachineTokens({ redis }: Pick<Backends, 'redis'>, workerId: string): Promise<void> {
  const serial = serialOf(workerId);
  await noteRevoked(redis, {
    token_ids: [machineTokenId('launch', serial), machineTokenId('credential', serial)],
  });
}
