import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { BlockList, isIPv6 } from 'node:net';

const DISCARD_PORT = 9;
const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopback(address: string): boolean {
  return LOOPBACK.check(address, isIPv6(address) ? 'ipv6' : 'ipv4');
}

/** This machine's address on its route to another. Connecting a datagram socket sends nothing. */
export async function addressOnWayTo(address: string): Promise<string> {
  const socket = createSocket(isIPv6(address) ? 'udp6' : 'udp4');
  try {
    socket.connect(DISCARD_PORT, address);
    await once(socket, 'connect');
    return socket.address().address;
  } finally {
    socket.close();
  }
}

/** A worker on the head's own machine reaches the head by loopback, which is of no use to members elsewhere. */
export async function addressAmong(offered: string, peers: string[]): Promise<string> {
  const distant = peers.find((peer) => !isLoopback(peer));
  return isLoopback(offered) && distant ? addressOnWayTo(distant).catch(() => offered) : offered;
}
