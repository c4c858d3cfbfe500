import type { CallName, Reply, Request } from '../../../shared/protocol/calls.js';
import type { Deps } from '../../deps.js';

/** Who is calling, as the binding has established. */
export interface AgentCaller {
  /** The token that the worker joined with. */
  tokenId: string | null;
  /** What its passes and tickets are signed with. */
  signingKey: string;
  isGuest: boolean;
  /** A pool launched it. It is confined, is no guest, and may only be this worker. */
  machine?: { pool: string; worker_id: string } | undefined;
  /** It has no way to Redis or the store but this protocol, so what the protocol refuses it cannot do. */
  isConfined: boolean;
  /** An outage of the API cuts it off, and is not its death. */
  viaApi: boolean;
}

export interface AgentContext {
  caller: AgentCaller;
  deps: Deps;
  /** Aborts when the worker no longer waits for the reply. */
  signal: AbortSignal;
}

/** A request's `task` has been checked against its ticket before the handler runs. */
export type Handler<Name extends CallName> = (
  request: Request<Name>,
  context: AgentContext,
) => Promise<Reply<Name>>;
