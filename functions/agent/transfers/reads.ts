import type { Readable } from 'node:stream';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { Fenced } from '../../../shared/protocol/task.js';
import { type ReadRange, SMALL_OBJECT_BYTES } from '../../../shared/protocol/transfers.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, readObject } from '../../../shared/storage/objects.js';
import { ObjectMissing } from '../../../shared/storage/store.js';
import type { AgentContext, Handler } from '../authority/context.js';
import { readTicket } from '../authority/tickets.js';
import { whileLeased } from '../authority/while-leased.js';
import { requireInput } from './read-scope.js';

export const grant: Handler<'grant'> = ({ task, key }, { deps, signal }) =>
  whileLeased(task, deps, async () => {
    const { store } = deps;
    await requireInput(task, key, deps);
    const size = await store.size(key);
    if (size === null) throw new ObjectMissing(key);
    if (size > SMALL_OBJECT_BYTES) return { size, url: await store.presigner?.readUrl(key) };
    return { size, content: (await readObject(store, key, signal)).toString('base64') };
  });

/** The store's marker has a random name and holds no secret, and no other bucket has it. */
export const grantProbe: Handler<'grantProbe'> = ({ task }, { deps, signal }) =>
  whileLeased(task, deps, async () => {
    const { store } = deps;
    const [marker] = store.presigner ? await listSorted(store, layout.identities) : [];
    if (!store.presigner || !marker) return { probe: null };
    const sha256 = sha256Hex(await readObject(store, marker.key, signal));
    return { probe: { url: await store.presigner.readUrl(marker.key), sha256 } };
  });

/** It is not in the table of calls, so it checks the ticket itself. */
export async function readRange(
  { task, key, start, end }: ReadRange,
  { caller, deps, signal }: AgentContext,
): Promise<Fenced<{ content: Readable }>> {
  readTicket(task, caller);
  return whileLeased(task, deps, async () => {
    await requireInput(task, key, deps);
    return { content: await deps.store.get(key, { range: { start, end }, signal }) };
  });
}
