import type { Backends } from '../state/records/job-records.js';
import { listTokenIds, storeRevocation } from '../state/records/tokens.js';
import { noteRevoked } from '../state/tokens/note-revoked.js';

const IDS_PER_SCRIPT = 500;

export async function revoke({ redis, store }: Backends, tokenId: string): Promise<void> {
  // Redis first: if the store then fails, the token is refused yet still listed, and can be revoked again.
  await noteRevoked(redis, { token_ids: [tokenId] });
  await storeRevocation(store, tokenId);
  // Redis may have been rebuilt in between, from a listing without this record.
  await noteRevoked(redis, { token_ids: [tokenId] });
}

/** Part of a rebuild. Until it is done, control planes ask the store about every token. */
export async function restoreRevocations({ redis, store }: Backends): Promise<void> {
  const ids = [...(await listTokenIds(store)).revoked];
  for (let start = 0; start < ids.length; start += IDS_PER_SCRIPT)
    await noteRevoked(redis, { token_ids: ids.slice(start, start + IDS_PER_SCRIPT) });
}
