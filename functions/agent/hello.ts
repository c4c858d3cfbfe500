import { CHECKPOINT_FORMAT } from '../../shared/contracts/abilities.js';
import { Outage } from '../../shared/runtime/errors.js';
import { StoreRefused } from '../../shared/storage/store.js';
import { knownTokens } from '../access/known-tokens.js';
import type { Deps } from '../deps.js';
import { newIncarnation } from '../state/fleet/new-incarnation.js';
import { isLaunched } from '../state/records/machines.js';
import { bindWorkerId, tokensOfWorkerId } from '../state/records/worker-ids.js';
import type { AgentContext, Handler } from './authority/context.js';
import { issuePass } from './authority/tickets.js';

// How long a worker may take to reconnect after Redis is back, before it can send a heartbeat.
const RECONNECT_MS = 500;

async function isLive(tokenId: string, deps: Deps): Promise<boolean> {
  const tokens = knownTokens(deps);
  return (await tokens.find(tokenId)) !== undefined && !(await tokens.isRevoked(tokenId));
}

/** A trusted worker must be able to start while the store is away or full, so its id may stay unbound. */
function bindIfPossible(workerId: string, { caller, deps }: AgentContext): void {
  if (caller.viaApi && caller.tokenId) bindWorkerId(deps.store, workerId, caller.tokenId).catch(() => {});
}

/** Gives a new process its pass. A trusted worker takes any id, and a confined one only an id that is nobody else's. */
export const hello: Handler<'hello'> = async ({ worker_id }, context) => {
  const { caller, deps } = context;
  const numbered = await newIncarnation(deps.redis, worker_id);
  const { incarnation, present, fleet_known_ms, checkpoint_format = CHECKPOINT_FORMAT } = numbered;
  if (caller.machine && caller.machine.worker_id !== worker_id)
    return { status: 'id_taken', why: `This token is for the worker ${caller.machine.worker_id} alone.` };
  if (!caller.isConfined || !caller.tokenId || caller.machine) {
    if (!caller.machine) bindIfPossible(worker_id, context);
    return { status: 'done', pass: issuePass({ worker_id, incarnation }, caller), checkpoint_format };
  }
  if (await isLaunched(deps.store, worker_id))
    return {
      status: 'id_taken',
      why: `The id ${worker_id} is that of a pool's machine. Choose a new one with --id.`,
    };

  const bound = await tokensOfWorkerId(deps.store, worker_id);
  const isOwn = bound.includes(caller.tokenId);
  // Only Redis knows a direct worker's id, so after a rebuild such a worker must have had time to report.
  if (!isOwn && fleet_known_ms < deps.settings.heartbeatMs * 2 + RECONNECT_MS)
    throw new Outage('Baton is waiting to hear from the workers that it has');
  const other = present?.joined_with === caller.tokenId ? undefined : present;
  for (const tokenId of new Set([...bound, ...(other ? [other.joined_with] : [])])) {
    if (tokenId === caller.tokenId || (tokenId && !(await isLive(tokenId, deps)))) continue;
    const remedy = tokenId
      ? `or have an admin revoke the token ${tokenId}`
      : 'or wait ten minutes after that worker has left';
    return {
      status: 'id_taken',
      why: `The id ${worker_id} is another worker's. Choose a new one with --id, ${remedy}.`,
    };
  }
  if (!isOwn) {
    await bindWorkerId(deps.store, worker_id, caller.tokenId).catch((error) => {
      // Redis guards the id meanwhile, and the worker's next start binds it.
      if (!(error instanceof StoreRefused)) throw error;
    });
  }
  return {
    status: 'done',
    pass: issuePass({ worker_id, incarnation, replaces: other?.incarnation }, caller),
    checkpoint_format,
  };
};
