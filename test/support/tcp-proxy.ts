import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { reservePort } from '../../infra/local/ports.js';

export interface TcpProxy {
  port: number;
  /** The URL with the proxy's port in place of its own. */
  via(url: string): string;
  /** Resets the open connections. New ones work. */
  cut(): void;
  /** Resets the open connections and closes the port. */
  refuse(): void;
  /** Accepts connections and closes none, but passes nothing on, not even a close. */
  stall(): void;
  /** Like `stall`, but only for what the server sends: requests take effect and their replies are held. */
  stallReplies(): void;
  /** Ends any of the above. What was held back arrives late. */
  heal(): Promise<void>;
  /** New connections go to this port. */
  retarget(port: number): void;
  stop(): Promise<void>;
}

type Direction = 'requests' | 'replies';

/** A loopback proxy in front of a loopback port, for breaking the link to it. */
export async function startProxy(targetPort: number): Promise<TcpProxy> {
  const { port } = await reservePort();
  const sockets = new Set<Socket>();
  const stalled = new Set<Direction>();
  let held: (() => void)[] = [];
  let target = targetPort;

  function forward(from: Socket, to: Socket, direction: Direction) {
    const pass = (step: () => void) => (stalled.has(direction) ? held.push(step) : step());
    sockets.add(from);
    from.on('data', (chunk) => {
      from.pause();
      pass(() => to.write(chunk, () => from.resume()));
    });
    from.on('end', () => pass(() => to.end()));
    from.on('error', () => pass(() => to.destroy()));
    from.on('close', () => sockets.delete(from));
  }

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port: target, allowHalfOpen: true, noDelay: true });
    forward(client, upstream, 'requests');
    forward(upstream, client, 'replies');
  });

  function cut() {
    held = [];
    for (const socket of sockets) {
      if (socket.connecting || socket.writableEnded) socket.destroy();
      else socket.resetAndDestroy();
    }
  }
  function refuse() {
    if (server.listening) server.close();
    cut();
  }
  async function heal() {
    stalled.clear();
    for (const step of held.splice(0)) step();
    if (!server.listening) await once(server.listen(port, '127.0.0.1'), 'listening');
  }

  await heal();
  return {
    port,
    via: (url) => url.replace(/:\d+(?=\/|$)/, `:${port}`),
    cut,
    refuse,
    stall: () => void stalled.add('requests').add('replies'),
    stallReplies: () => void stalled.add('replies'),
    heal,
    retarget(next) {
      target = next;
    },
    stop: async () => refuse(),
  };
}
