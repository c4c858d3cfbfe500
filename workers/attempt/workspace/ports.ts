import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { WorkerFault } from '../../failures.js';

// Below the range of outgoing connections, one of which could otherwise take the port before the script does.
const [FIRST_PORT, END_PORT] = [20_000, 29_400];
const promised = new Set<number>();

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}

/** A free port that no other job of this worker is given until it is released. */
export async function reservePort(): Promise<{ port: number; release: () => void }> {
  for (let tries = 0; tries < 100; tries++) {
    const port = randomInt(FIRST_PORT, END_PORT);
    if (!(await isFree(port)) || promised.has(port)) continue;
    promised.add(port);
    return { port, release: () => promised.delete(port) };
  }
  throw new WorkerFault('no port is free for MASTER_PORT');
}
