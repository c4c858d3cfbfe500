// The worker's protocol over HTTP.
import { z } from 'zod';
import { WORKER_ROLES } from '../../../shared/contracts/states.js';
import { CALLS, Connect, isCallName, type LinkEvent } from '../../../shared/protocol/calls.js';
import { parseMessage } from '../../../shared/protocol/control-link.js';
import { codeOfFailure } from '../../../shared/protocol/failures.js';
import { decodeMessage } from '../../../shared/protocol/framing.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { MIB } from '../../../shared/runtime/units.js';
import { agentCallerOf } from '../../agent/authority/caller.js';
import type { AgentContext } from '../../agent/authority/context.js';
import { readPass } from '../../agent/authority/tickets.js';
import { answer } from '../../agent/handlers.js';
import { relay } from '../../agent/relay.js';
import { ApiError, quoted } from '../../api-error.js';
import type { Deps } from '../../deps.js';
import { type HttpInput, type HttpResult, route } from '../../route.js';
import { limitedBody } from '../requests/limited-body.js';

const MOST_MESSAGE_BYTES = MIB;

/** Reads the message, and sends each failure that a worker acts on under its own code. */
export async function withMessage(
  input: HttpInput,
  deps: Deps,
  handle: (message: unknown, context: AgentContext) => Promise<HttpResult>,
): Promise<HttpResult> {
  const bytes = MOST_MESSAGE_BYTES + deps.settings.maxLogLineBytes;
  const chunks: Buffer[] = [];
  for await (const chunk of limitedBody(input, { bytes, variable: "the limit of a worker's message" }))
    chunks.push(chunk);
  try {
    const context = { caller: await agentCallerOf(input.caller, deps), deps, signal: input.signal };
    return await handle(decodeMessage(Buffer.concat(chunks)), context);
  } catch (error) {
    const failure = codeOfFailure(error);
    throw failure ? new ApiError(failure.status, failure.code, messageOf(error)) : error;
  }
}

async function* asLines(events: AsyncIterable<LinkEvent | null>): AsyncGenerator<string> {
  for await (const event of events) yield `${event ? JSON.stringify(event) : ''}\n`;
}

export const connectWorker = route({
  method: 'post',
  path: '/agent/connect',
  summary: 'For joined workers: assignments and wake-ups as they come, one JSON line each',
  roles: WORKER_ROLES,
  body: 'binary',
  responses: { 200: ['application/x-ndjson'] },
  handle: (input, deps) =>
    withMessage(input, deps, async (message, context) => {
      const pass = readPass(parseMessage(Connect, 'connect', message).pass, context.caller);
      // nginx would otherwise keep the lines until it has a buffer full.
      const headers = { 'content-type': 'application/x-ndjson', 'x-accel-buffering': 'no' };
      return { status: 200, headers, stream: asLines(relay(pass, context)) };
    }),
});

export const callAsWorker = route({
  method: 'post',
  path: '/agent/{call}',
  summary: "For joined workers: one call of the worker's protocol",
  roles: WORKER_ROLES,
  parameters: { call: z.enum(Object.keys(CALLS)) },
  body: 'binary',
  responses: { 200: ['application/json'] },
  async handle(input, deps) {
    const { call = '' } = input.params;
    if (!isCallName(call))
      throw new ApiError(404, 'route_not_found', `The worker's protocol has no call ${quoted(call)}.`);
    return withMessage(input, deps, async (message, context) => ({
      status: 200,
      json: await answer(call, message, context),
    }));
  },
});
