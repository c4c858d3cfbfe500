import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

export interface ReservedPort {
  port: number;
  release(): void;
}

// Below the ports that outgoing connections get, so that none takes it while its server restarts.
const FIRST_PORT = 20_000;
const END_PORT = 32_768;

/** A free loopback TCP port that no other Baton process picks until it is released. */
export async function reservePort(): Promise<ReservedPort> {
  for (let tries = 1; ; tries++) {
    const port = randomInt(FIRST_PORT, END_PORT);
    // The UDP port of that number is the reservation: it leaves TCP free, and ends with this process.
    const reservation = createSocket('udp4').unref();
    try {
      await once(reservation.bind(port, '127.0.0.1'), 'listening');
      const trial = createServer().listen(port, '127.0.0.1');
      await once(trial, 'listening');
      await once(trial.close(), 'close');
      return { port, release: () => void reservation.close() };
    } catch (error) {
      reservation.close();
      if (tries === 100) throw error;
    }
  }
}
