import { CALLS, type CallName, type Reply } from '../../shared/protocol/calls.js';
import { parseMessage } from '../../shared/protocol/control-link.js';
import type { AgentContext, Handler } from './authority/context.js';
import { readTicket } from './authority/tickets.js';
import { sendFrames } from './channels.js';
import { claim, decline } from './claim.js';
import { finishedJobs } from './finished-jobs.js';
import { heartbeat, leave } from './heartbeat.js';
import { hello } from './hello.js';
import { dependency, pin, request } from './inputs.js';
import { appendLog, storeLog } from './logs.js';
import { meet } from './meet.js';
import { commit, finish } from './results.js';
import { checkStore, storeId } from './store-checks.js';
import { TRANSFER_HANDLERS } from './transfers/handlers.js';

const HANDLERS: { [Name in CallName]: Handler<Name> } = {
  ...{ hello, heartbeat, checkStore, storeId, claim, decline, finishedJobs, leave },
  ...{ meet, request, dependency, pin, appendLog, storeLog, commit, finish, sendFrames },
  ...TRANSFER_HANDLERS,
};

/** Answers one of a worker's calls, for either binding. Nothing of the message is believed before this. */
export async function answer(
  name: CallName,
  message: unknown,
  context: AgentContext,
): Promise<Reply<CallName>> {
  const request = parseMessage<object>(CALLS[name].request, name, message);
  if ('task' in request) readTicket(request.task as Parameters<typeof readTicket>[0], context.caller);
  return HANDLERS[name](request as never, context);
}
