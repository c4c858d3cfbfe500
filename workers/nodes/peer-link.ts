import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { createBirpc } from 'birpc';
import type { Ask } from './services.js';

const CHECK_EVERY_MS = 250;

/** The connection between rank 0 and one other member. Rank 0 asks something several times a second. */
export class PeerLink {
  /** Aborts, with the cause, when the other end has gone or has long been silent. */
  readonly broken: AbortSignal;
  readonly ask: Ask;

  constructor(
    private readonly socket: Socket,
    answer: Ask,
    patienceMs: () => number,
  ) {
    const broken = new AbortController();
    this.broken = broken.signal;
    const rpc = createBirpc<{ ask: Ask }>(
      { ask: answer },
      {
        post: (line) => socket.writable && socket.write(`${line}\n`),
        on: (hear) =>
          createInterface({ input: socket })
            .on('line', hear)
            .on('error', () => {}),
        serialize: JSON.stringify,
        deserialize: JSON.parse,
        timeout: -1,
        onGeneralError: () => void socket.destroy(),
      },
    );
    this.ask = async (...args) => {
      this.broken.throwIfAborted();
      return rpc.ask(...args);
    };

    // Counted in checks, so that a process which was itself held up does not blame the other.
    let silentMs = 0;
    let cause = 'its connection closed';
    socket.on('data', () => {
      silentMs = 0;
    });
    const checks = setInterval(() => {
      silentMs += CHECK_EVERY_MS;
      if (silentMs < patienceMs()) return;
      cause = 'it stopped answering';
      socket.destroy();
    }, CHECK_EVERY_MS);
    socket.once('close', () => {
      clearInterval(checks);
      broken.abort(new Error(cause));
      rpc.$close(broken.signal.reason);
    });
  }

  close(): void {
    this.socket.destroySoon();
  }
}
