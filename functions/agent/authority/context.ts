import type { CallName, Reply, Request } from '../../../shared/protocol/calls.js';
import type { Deps } from '../../deps.js';

/** Who is calling, as the binding has established. */
export interface AgentCaller {
  /** The token that the worker joined with. */
  tokenId: string | null;
  /** What its passes and tickets are signed with. */
  signingKey: string;
  isGuest: boolean;
  /** Set if a pool launched it. It is then confined without being a guest, and may use only this worker's id. */
  machine?: { pool: string; worker_id: string } | undefined;
  /** It has no way to Redis or the store but this protocol, so what the protocol refuses it cannot do. */
  isConfined: boolean;
  /** It calls over HTTP, so its silence during an outage of the API does not count against it. */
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
