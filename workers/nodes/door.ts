// How the members of an attempt connect to each other. A door is one member's listening port. It greets each connection
// with a hash of the attempt's key and its own rank, and admits one that answers with such a hash for another rank.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { sha256Hex } from '../../shared/contracts/ids.js';
import { codeOf, messageOf } from '../../shared/runtime/errors.js';

const LONGEST_LINE = 200;
const STRANGER_PATIENCE_MS = 60_000;

export interface DoorAddress {
  address: string;
  port: number;
}

function secretOf(key: string, rank: number, side: 'door' | 'visitor'): string {
  return sha256Hex(`${side} ${rank} ${key}`);
}

/** Leaves what follows the line unread. */
async function firstLine(socket: Socket, signal: AbortSignal): Promise<string> {
  for (let line = ''; line.length < LONGEST_LINE; ) {
    const byte: Buffer | null = socket.read(1);
    if (byte?.[0] === 0x0a) return line;
    if (byte) line += byte.toString('latin1');
    else if (socket.readableEnded || socket.destroyed) break;
    else await Promise.race(['readable', 'close'].map((event) => once(socket, event, { signal })));
  }
  return '';
}

export class Door {
  private readonly strangers = new Set<Socket>();

  private constructor(
    private readonly server: Server,
    readonly at: DoorAddress,
  ) {}

  /** `admit` gets each member that has shown the key. */
  static async open(
    { address, key, rank }: { address: string; key: string; rank: number },
    admit: (rank: number, socket: Socket) => void,
  ): Promise<Door> {
    const server = createServer({ noDelay: true });
    await once(server.listen(0, address), 'listening');
    const door = new Door(server, { address, port: (server.address() as AddressInfo).port });
    server.on('error', () => {});
    server.on('connection', async (socket) => {
      door.strangers.add(socket.on('error', () => {}));
      socket.write(`${secretOf(key, rank, 'door')}\n`);
      const line = await firstLine(socket, AbortSignal.timeout(STRANGER_PATIENCE_MS)).catch(() => '');
      const visitor = Number.parseInt(line, 10);
      door.strangers.delete(socket);
      if (line === `${visitor} ${secretOf(key, visitor, 'visitor')}`) admit(visitor, socket);
      else socket.destroy();
    });
    return door;
  }

  /** Those who were admitted stay connected. */
  close(): void {
    this.server.close();
    for (const socket of this.strangers) socket.destroy();
  }
}

function whyUnreachable(error: unknown, patience: AbortSignal): string {
  if (patience.aborted) return 'no answer';
  const words: Record<string, string> = {
    ECONNREFUSED: 'connection refused',
    EHOSTUNREACH: 'no route to it',
    ENETUNREACH: 'no route to it',
  };
  return words[codeOf(error) ?? ''] ?? messageOf(error);
}

/** Connects to the door of member `rank`. Throws an error that says in a few words why it cannot. */
export async function knock(
  { address, port, key, rank }: DoorAddress & { key: string; rank: number },
  patienceMs: number,
): Promise<Socket> {
  const patience = AbortSignal.timeout(patienceMs);
  const socket = connect({ host: address, port, noDelay: true }).on('error', () => {});
  try {
    await once(socket, 'connect', { signal: patience });
    if ((await firstLine(socket, patience)) === secretOf(key, rank, 'door')) return socket;
    throw new Error('something else answers there');
  } catch (error) {
    socket.destroy();
    throw new Error(whyUnreachable(error, patience));
  }
}

export function enter(socket: Socket, key: string, rank: number): void {
  socket.write(`${rank} ${secretOf(key, rank, 'visitor')}\n`);
}
