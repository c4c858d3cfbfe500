// The address that a worker offers to the other nodes of a job.
import { lookup } from 'node:dns/promises';
import { isIPv6, SocketAddress } from 'node:net';
import { networkInterfaces } from 'node:os';
import { Address } from '../../shared/contracts/members.js';
import { addressOnWayTo } from '../nodes/addresses.js';

/** An IPv6 address with a scope means nothing to another machine. */
function addressesOfThisMachine(): string[] {
  const all = Object.values(networkInterfaces()).flatMap((each = []) => each);
  return all.filter(({ scopeid }) => !scopeid).map(({ address }) => address);
}

/** For `--address`. Gives the usual spelling, or throws what was expected. */
export function parseOwnAddress(text: string): string {
  if (!Address.safeParse(text).success) throw new Error('an IP address');
  const { address } = new SocketAddress({ address: text, family: isIPv6(text) ? 'ipv6' : 'ipv4' });
  const own = addressesOfThisMachine();
  // Linux answers on all of 127.0.0.0/8, and lists only the first.
  if (own.includes(address) || (process.platform === 'linux' && address.startsWith('127.'))) return address;
  throw new Error(`an address of this machine (${own.join(', ')})`);
}

/** This machine's address on its way to the head, which DHCP or a change of network may replace. */
export class AddressTowardsHead {
  /** The last that was found. */
  current: string | undefined;
  private target: string | undefined;

  /** `hosts` are names or addresses, of which the first with a route counts. */
  constructor(private readonly hosts: string[]) {}

  /** Never rejects. Names are looked up again only while there is no route to what they gave. */
  async refresh(): Promise<void> {
    if (this.target && (await this.follow(this.target))) return;
    for (const host of this.hosts) {
      const targets = await lookup(host, { all: true }).catch(() => []);
      // IPv4 first, so that machines which have both families settle on the same one.
      for (const { address } of targets.sort((a, b) => a.family - b.family))
        if (await this.follow(address)) return;
    }
  }

  private async follow(target: string): Promise<boolean> {
    const found = Address.safeParse(await addressOnWayTo(target).catch(() => undefined));
    if (found.success) [this.current, this.target] = [found.data, target];
    return found.success;
  }
}
