import type { LinkEvent } from '../../shared/protocol/calls.js';
import { KEEP_OPEN_MS } from '../../shared/protocol/framing.js';
import { Outage } from '../../shared/runtime/errors.js';
import { Doorbell } from '../../shared/runtime/waiting.js';
import { noteHangUp } from '../state/fleet/note-hang-up.js';
import { readIncarnation } from '../state/fleet/read-incarnation.js';
import { ASSIGNED, openedChannelIn } from '../state/wake-ups.js';
import type { AgentContext } from './authority/context.js';
import type { Pass } from './authority/tickets.js';
import { invitationsFor } from './channels.js';

/**
 * Empties the worker's queue, if this process has the id. Undefined if it has lost the id: its connection must then end,
 * or Redis would take it as a sign that the other process is alive.
 */
async function takeAssignments(pass: Pass, { caller, deps }: AgentContext): Promise<LinkEvent[] | undefined> {
  const { incarnation, joined_with } = await readIncarnation(deps.redis, pass);
  if (incarnation === pass.incarnation) {
    const assignments = await deps.events.takeAssignments(pass.worker_id);
    return assignments.map((assignment) => ({ kind: 'assignment', assignment }));
  }
  const mayTakeOver = !caller.isConfined || joined_with === caller.tokenId || incarnation === pass.replaces;
  return !incarnation || (mayTakeOver && Number(incarnation) < Number(pass.incarnation)) ? [] : undefined;
}

/**
 * A joined worker's connection: listens in Redis on its behalf, and passes on what its queue holds. Yields null when
 * there has long been nothing to say.
 */
export async function* relay(pass: Pass, context: AgentContext): AsyncGenerator<LinkEvent | null> {
  const { deps } = context;
  const signal = AbortSignal.any([context.signal, deps.closing]);
  const bell = new Doorbell();
  const heard = new Set<string>();
  const invitations: LinkEvent[] = [];
  const stopListening = deps.wakeUps.onWorker(pass.worker_id, (wakeUp) => {
    const channel = openedChannelIn(wakeUp);
    if (channel) invitations.push(...invitationsFor(pass, channel, context.caller));
    else heard.add(wakeUp);
    bell.ring();
  });
  try {
    yield null;
    for (await bell.wait(KEEP_OPEN_MS, signal); !signal.aborted; await bell.wait(KEEP_OPEN_MS, signal)) {
      yield* invitations.splice(0);
      if (heard.size === 0) {
        yield null;
        continue;
      }
      const wakes = [...heard].some((wakeUp) => wakeUp !== ASSIGNED);
      heard.clear();
      // A heartbeat's reply carries whatever is missed here.
      const assignments = await takeAssignments(pass, context).catch((error) =>
        error instanceof Outage ? [] : Promise.reject(error),
      );
      yield* assignments ?? [];
      if (wakes || !assignments) yield { kind: 'wake' };
      if (!assignments) return;
    }
  } finally {
    await stopListening();
    if (!deps.closing.aborted) await noteHangUp(deps.redis, pass).catch(() => {});
  }
}
