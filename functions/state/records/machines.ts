// A launch and its two tokens. They are in the store so that a loss of Redis's data forgets no machine.
import { type LaunchTerms, machineTokenId } from '../../../shared/contracts/launch.js';
import { layout } from '../../../shared/storage/layout.js';
import { listFolders } from '../../../shared/storage/objects.js';
import type { Store } from '../../../shared/storage/store.js';
import type { StoredMachine } from '../pools/pools-state.js';
import { newToken, readToken, storeToken } from './tokens.js';

/** The end of a machine's id, which names its records and its tokens. */
export function serialOf(workerId: string): string {
  return /-([0-9a-f]{12})$/.exec(workerId)?.[1] ?? '';
}

/** Returns the launch token, whose text exists only in the result. */
export async function storeLaunch(
  store: Store,
  pool: string,
  terms: LaunchTerms,
  lastsMs: number,
): Promise<string> {
  const { worker_id } = terms;
  const { token, record } = newToken(
    { name: worker_id, role: 'guest' },
    machineTokenId('launch', serialOf(worker_id)),
  );
  const expires_at = new Date(Date.now() + lastsMs).toISOString();
  await storeToken(store, { ...record, pool, launch: { terms, expires_at } });
  return token;
}

export async function isLaunched(store: Store, workerId: string): Promise<boolean> {
  const serial = serialOf(workerId);
  return serial !== '' && (await readToken(store, machineTokenId('launch', serial)))?.name === workerId;
}

export function deleteMachine(store: Store, workerId: string): Promise<void> {
  const serial = serialOf(workerId);
  return store.delete([layout.machine(serial, 'credential'), layout.machine(serial, 'launch')]);
}

export async function listMachines(store: Store): Promise<StoredMachine[]> {
  const machines: StoredMachine[] = [];
  for await (const { name: serial, objects } of listFolders(store, layout.machines)) {
    const hasJoined = objects.some(({ key }) => key === layout.machine(serial, 'credential'));
    const record = await readToken(store, machineTokenId('launch', serial));
    if (record?.pool) machines.push({ worker_id: record.name, pool: record.pool, hasJoined });
  }
  return machines;
}
