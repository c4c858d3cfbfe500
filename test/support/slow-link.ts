import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { reservePort } from '../../infra/local/ports.js';

export interface LinkShape {
  /** There and back. */
  delayMs: number;
  /** In each direction, for all connections together. */
  mbit: number;
  mbitPerConnection: number;
}

const SLICE_BYTES = 32 * 1024;
/** Reading stops while this much time's worth of bytes waits to be sent, as a full window would stop a sender. */
const QUEUE_MS = 40;

/** Hands out turns on a wire of a given speed. */
class Wire {
  private freeAt = 0;

  constructor(private readonly mbit: number) {}

  /** When the last of these bytes has left, if they are ready now. */
  book(bytes: number): number {
    this.freeAt = Math.max(this.freeAt, performance.now()) + (bytes * 8) / (this.mbit * 1000);
    return this.freeAt;
  }
}

/** One distant link, shared by loopback proxies in front of any number of loopback ports. */
export function slowLink({ delayMs, mbit, mbitPerConnection }: LinkShape) {
  const [up, down] = [new Wire(mbit), new Wire(mbit)];
  const closers: (() => void)[] = [];

  async function carry(from: Socket, to: Socket, shared: Wire, opensAt: number) {
    const own = new Wire(mbitPerConnection);
    const at = (time: number) =>
      new Promise((resolve) => setTimeout(resolve, Math.ceil(time - performance.now())));
    let delivered: Promise<unknown> = Promise.resolve();
    await at(opensAt);
    for await (const chunk of from.iterator({ destroyOnReturn: false })) {
      for (let start = 0; start < chunk.length; start += SLICE_BYTES) {
        const slice = chunk.subarray(start, start + SLICE_BYTES);
        const leftAt = Math.max(own.book(slice.length), shared.book(slice.length));
        delivered = Promise.all([delivered, at(leftAt + delayMs / 2)]).then(() => void to.write(slice));
        if (leftAt > performance.now() + QUEUE_MS) await at(leftAt - QUEUE_MS);
      }
    }
    await delivered;
    to.end();
  }

  return {
    /** The URL with the port of a new proxy in place of its own. */
    async via(url: string): Promise<string> {
      const { port } = await reservePort();
      const options = { allowHalfOpen: true, noDelay: true };
      const server = createServer(options, (client) => {
        const upstream = connect({ host: '127.0.0.1', port: Number(new URL(url).port), ...options });
        const close = () => void [client.destroy(), upstream.destroy()];
        closers.push(close);
        for (const socket of [client, upstream]) socket.on('error', close);
        // A new connection costs a round trip before its first byte.
        carry(client, upstream, up, performance.now() + delayMs).catch(close);
        carry(upstream, client, down, 0).catch(close);
      });
      closers.push(() => server.close());
      await once(server.listen(port, '127.0.0.1'), 'listening');
      return url.replace(/:\d+(?=\/|$)/, `:${port}`);
    },
    stop() {
      for (const close of closers) close();
    },
  };
}
