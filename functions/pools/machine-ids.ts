// A machine's id is POOL-CLUSTER-SERIAL, so that `list` can tell this cluster's machines from any other's.
import { randomToken } from '../../shared/contracts/ids.js';

function prefixOf(pool: string, storeId: string): string {
  return `${pool}-${storeId.slice(0, 8)}-`;
}

export function newMachineId(pool: string, storeId: string): string {
  return prefixOf(pool, storeId) + randomToken();
}

export function isMachineOf(pool: string, storeId: string, id: string): boolean {
  const prefix = prefixOf(pool, storeId);
  return id.startsWith(prefix) && /^[0-9a-f]{12}$/.test(id.slice(prefix.length));
}
