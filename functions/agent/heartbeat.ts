import { SignatureRefused } from '../../shared/protocol/failures.js';
import type { AttemptReport } from '../../shared/protocol/heartbeat.js';
import { endMachineTokens } from '../access/machine-tokens.js';
import { type ReportedAttempt, sendHeartbeat } from '../state/fleet/heartbeat.js';
import { leaveFleet } from '../state/fleet/leave-fleet.js';
import type { AgentCaller, Handler } from './authority/context.js';
import { type Pass, readPass, readTicket } from './authority/tickets.js';

/** Adds the claim from the report's ticket. Without that, Redis does not adopt an attempt that it has forgotten. */
function withClaim({ ticket, ...report }: AttemptReport, pass: Pass, caller: AgentCaller): ReportedAttempt {
  if (ticket === undefined) return report;
  const { worker_id, incarnation, claim } = readTicket({ ...report, ticket }, caller);
  if (worker_id !== pass.worker_id || incarnation !== pass.incarnation)
    throw new SignatureRefused("this ticket is another worker's");
  return { ...report, claim };
}

export const heartbeat: Handler<'heartbeat'> = async (
  { pass, offer, attempts, ...beat },
  { caller, deps },
) => {
  const worker = readPass(pass, caller);
  const pool = caller.machine?.pool ?? null;
  const reply = await sendHeartbeat(deps.redis, {
    ...beat,
    ...worker,
    via_api: caller.viaApi,
    joined_with: caller.tokenId ?? undefined,
    confined: caller.isConfined,
    guest: caller.isGuest,
    pool,
    profile: offer && { ...offer, joined_with: caller.tokenId, guest: caller.isGuest, pool },
    attempts: attempts.map((report) => withClaim(report, worker, caller)),
  });
  if (reply.status !== 'done') return reply;
  const { mode, verdicts, assignments, needs_profile, wants_dispatch, hand_offs, interval_ms, kept } = reply;
  if (wants_dispatch) void deps.events.dispatch();
  return {
    status: 'done',
    mode,
    needs_offer: needs_profile,
    verdicts,
    assignments,
    hand_offs,
    interval_ms,
    kept,
  };
};

export const leave: Handler<'leave'> = async ({ pass }, { caller, deps }) => {
  await leaveFleet(deps.redis, readPass(pass, caller));
  if (caller.machine) await endMachineTokens(deps, caller.machine.worker_id);
  await deps.events.dispatch();
  return { status: 'done' };
};
