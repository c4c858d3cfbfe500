import { Channel, type Lane, PING_MS } from '../channel/channel.js';
import { CHANNEL_HEADER, EPOCH_HEADER } from '../channel/frames.js';
import type { ChannelMessage, ChannelRequest } from '../contracts/channel.js';
import { UserError } from '../runtime/errors.js';
import { formatBytes } from '../runtime/units.js';
import { Deferred, unlessAborted } from '../runtime/waiting.js';
import type { Connection } from './connection.js';
import { bodyOf, textOf } from './exchange.js';

/** A worker may be a stranger's, so nothing about its messages is certain. */
export type UncheckedMessage = { kind?: ChannelMessage['kind'] } & Record<string, unknown>;

export interface ChannelTarget {
  jobId: string;
  /** Default 0. */
  node?: number | undefined;
}

/** The job's worker would not do it. */
export class WorkerRefused extends UserError {
  override name = 'WorkerRefused';

  constructor(
    readonly code: unknown,
    why: unknown,
    readonly epoch: number,
  ) {
    super(typeof why === 'string' ? why : "The job's worker refused.");
  }
}

/** One try, since a second could run a command twice. Resolves once the worker has taken the request. */
export async function openChannel(
  connection: Connection,
  { jobId, node }: ChannelTarget,
  request: ChannelRequest,
  onMessage: (message: UncheckedMessage) => void = () => {},
): Promise<{ channel: Channel; epoch: number }> {
  const path = `/jobs/${encodeURIComponent(jobId)}/channels`;
  // The channel notices silence before the socket does, and says it better.
  const response = await connection.open('POST', path, {
    query: { node },
    json: request,
    serverWaitMs: 2 * PING_MS,
  });
  const sendPath = `${path}/${encodeURIComponent(String(response.headers[CHANNEL_HEADER]))}`;
  const epoch = Number(response.headers[EPOCH_HEADER]);
  const wire = {
    incoming: bodyOf(response),
    send: async (bytes: Buffer, signal: AbortSignal) =>
      textOf(await connection.open('POST', sendPath, { bytes, signal })),
    hangUp: () => response.destroy(),
  };

  const answer = new Deferred<UncheckedMessage>();
  const channel = new Channel(wire, {
    end: 'user',
    stallTimeoutMs: connection.settings.stallTimeoutMs,
    onMessage(message) {
      answer.resolve(Object(message));
      onMessage(Object(message));
    },
  });
  const { kind, code, why } = await unlessAborted(answer.promise, channel.closed);
  if (kind === 'opened') return { channel, epoch };
  channel.destroy();
  throw new WorkerRefused(code, why, epoch);
}

/** All that the worker sends, which may be no more than `limit`. */
export async function readAll(channel: Channel, limit: number): Promise<Record<Lane, string>> {
  const chunks: Record<Lane, Buffer[]> = { data: [], errors: [] };
  let total = 0;
  for await (const { lane, bytes } of channel.read()) {
    total += bytes.length;
    if (total > limit) throw new UserError(`The job's worker sent more than ${formatBytes(limit)}.`);
    chunks[lane].push(bytes);
  }
  return { data: Buffer.concat(chunks.data).toString(), errors: Buffer.concat(chunks.errors).toString() };
}
