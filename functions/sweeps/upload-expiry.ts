import type { Deps } from '../deps.js';
import { expireAll, followUpAndRecord } from './deadlines.js';

/** Fails jobs whose dataset has not arrived. */
export async function expireUploads(deps: Deps): Promise<Record<string, number>> {
  const expired = await expireAll(deps, 'upload');
  await followUpAndRecord(deps, expired);
  return { expired: expired.length };
}
