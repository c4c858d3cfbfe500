import type { Agent } from 'node:http';
import type { Socket } from 'node:net';
import { MIB } from '../runtime/units.js';

const READ_BUFFER = Buffer.allocUnsafeSlow(2 * MIB);

/** The agent's sockets read up to 2 MiB at a time. At Node's own 64 KiB, a fast download spends its time on events. */
export function withWideReads(agent: Agent): Agent {
  const { createConnection } = agent;
  agent.createConnection = (options, ...rest) => {
    const callback = (length: number): boolean => {
      // A copy, since nothing says that the HTTP parser will not keep it.
      socket.emit('data', Buffer.from(READ_BUFFER.subarray(0, length)));
      return true;
    };
    const wide = { ...options, onread: { buffer: READ_BUFFER, callback } };
    const socket = createConnection.call(agent, wide, ...rest) as Socket;
    return socket;
  };
  return agent;
}
