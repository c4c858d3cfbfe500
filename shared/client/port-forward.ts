import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import pLimit from 'p-limit';
import type { Channel } from '../channel/channel.js';
import { ChannelBroken } from '../channel/frames.js';
import { reset, splice } from '../channel/streams.js';
import { codeOf, messageOf, UserError } from '../runtime/errors.js';
import { jittered, pause } from '../runtime/waiting.js';
import type { Connection } from './connection.js';
import { ApiError, Unreachable } from './errors.js';
import { type ChannelTarget, openChannel, WorkerRefused } from './open-channel.js';

const LOOPBACK = '127.0.0.1';
/** With those that wait. */
const MOST_CONNECTIONS = 512;
/** Fewer than a job takes, which leaves room for `exec` and `stack`. */
const MOST_CARRIED = 100;
/** The rest wait their turn, so that they do not all ask after a job that is away. */
const MOST_OPENING = 8;
const LONGEST_RETRY_MS = 500;
/** How long a connection waits for a script that has just started to listen. */
const START_UP_MS = 60_000;
/** How long connections may take to deliver the last that the job sent. */
const LINGER_MS = 5000;

interface ForwardOptions extends ChannelTarget {
  port: number;
  /** Why a connection waits, was refused or broke; and null when one has reached the job. */
  onProblem(problem: string | null): void;
}

function mayPass(error: unknown): boolean {
  if (error instanceof WorkerRefused) return error.code === 'not_running' || error.code === 'busy';
  if (error instanceof ApiError) return error.code === 'job_not_running';
  return error instanceof Unreachable || error instanceof ChannelBroken;
}

/** A port on this machine's loopback, whose connections each get a channel to wherever the job runs then. */
export class PortForward {
  private readonly server: Server;
  private readonly sockets = new Set<Socket>();
  private readonly carrying = pLimit(MOST_CARRIED);
  private readonly opening = pLimit(MOST_OPENING);
  private readonly closing = new AbortController();
  /** The attempt that was last known to be up. A later one may still be starting. */
  private settledEpoch = 0;

  constructor(
    private readonly connection: Connection,
    private readonly options: ForwardOptions,
  ) {
    this.server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => void this.carry(socket));
    this.server.maxConnections = MOST_CONNECTIONS;
  }

  /** Throws if there is no way into the job now. */
  async check(): Promise<void> {
    try {
      const { channel, epoch } = await openChannel(this.connection, this.options, { kind: 'check' });
      channel.destroy();
      this.settledEpoch = epoch;
    } catch (error) {
      // The job has its worker, which is still setting it up.
      if (!(error instanceof WorkerRefused && mayPass(error))) throw error;
    }
  }

  /** Port 0 stands for any. */
  async listen(localPort: number): Promise<AddressInfo> {
    await once(this.server.listen(localPort, LOOPBACK), 'listening').catch((error) => {
      const cause = codeOf(error) === 'EADDRINUSE' ? 'it is in use' : messageOf(error);
      const remedy = `Give another, or 0 for any, as in 0:${this.options.port}`;
      throw new UserError(`Cannot listen on port ${localPort} of this machine: ${cause}. ${remedy}.`);
    });
    this.server.on('error', (error) => this.options.onProblem(messageOf(error)));
    return this.server.address() as AddressInfo;
  }

  async close(): Promise<void> {
    this.closing.abort();
    const lingering = new AbortController();
    this.server.close(() => lingering.abort());
    await pause(LINGER_MS, lingering.signal);
    for (const socket of this.sockets) reset(socket);
  }

  private async carry(socket: Socket): Promise<void> {
    this.sockets.add(socket);
    socket.on('error', () => {}).once('close', () => this.sockets.delete(socket));
    try {
      if (this.carrying.activeCount === MOST_CARRIED)
        this.options.onProblem(`${MOST_CARRIED} connections are open. New connections wait.`);
      await this.carrying(async () => splice(await this.opening(() => this.reachJob(socket)), socket));
    } catch (error) {
      reset(socket);
      // A caller that hangs up is no news.
      if (error instanceof UserError && !this.closing.signal.aborted) this.options.onProblem(error.message);
    }
  }

  private async reachJob(socket: Socket): Promise<Channel> {
    const { port, onProblem } = this.options;
    let startUpEnds: number | undefined;
    for (let delayMs = 25; ; delayMs = Math.min(2 * delayMs, LONGEST_RETRY_MS)) {
      this.closing.signal.throwIfAborted();
      if (socket.destroyed) throw new Error('the caller has gone');
      try {
        const { channel, epoch } = await openChannel(this.connection, this.options, {
          kind: 'forward',
          port,
        });
        this.settledEpoch = epoch;
        if (this.carrying.pendingCount === 0) onProblem(null);
        return channel;
      } catch (error) {
        if (error instanceof WorkerRefused && error.code === 'not_listening') {
          startUpEnds ??= performance.now() + START_UP_MS;
          if (performance.now() > startUpEnds) this.settledEpoch = error.epoch;
          if (error.epoch === this.settledEpoch) throw error;
        } else if (!mayPass(error)) throw error;
        onProblem(`${messageOf(error)} New connections wait.`);
      }
      await pause(jittered(delayMs));
    }
  }
}
