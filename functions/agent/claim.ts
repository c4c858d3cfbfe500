import { claimAttempt } from '../state/attempts/claim-attempt.js';
import { recordOutcome } from '../state/attempts/record-outcome.js';
import type { Handler } from './authority/context.js';
import { issueTicket, readPass } from './authority/tickets.js';
import { writeOutcome } from './results.js';

export const claim: Handler<'claim'> = async ({ pass, assignment }, { caller, deps }) => {
  const { worker_id, incarnation } = readPass(pass, caller);
  const reply = await claimAttempt(deps.redis, { ...assignment, worker_id, incarnation });
  if (reply.status !== 'done') return reply;
  const { claim, secrets } = reply;
  const { job_id, owner, timeout_ms, dataset, attempts, checkpoints } = reply.job;
  return {
    status: 'done',
    ticket: issueTicket({ ...assignment, worker_id, incarnation, claim }, caller),
    job: { job_id, owner, timeout_ms, dataset, attempts, checkpoints },
    slot: claim.slot,
    secrets,
  };
};

export const decline: Handler<'decline'> = async ({ pass, assignment }, { caller, deps }) => {
  const assignee = readPass(pass, caller);
  return writeOutcome(assignment, deps, () =>
    recordOutcome(deps.redis, {
      ...assignment,
      assignee,
      outcome: { kind: 'drained', reason: 'its worker handed it off' },
      facts: { script_started: false, script_exited: false, warnings: [] },
    }),
  );
};
