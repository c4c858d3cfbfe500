import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type NetConnectOpts } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { canTest, failureOf } from './abilities.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';
import { until } from './until.js';

const NEW_NETWORK = ['unshare', '--map-root-user', '--net'];
export const HEAD_ADDRESS = '192.0.2.1';

// A bridge would otherwise change its hardware address as ports come and go.
const HEAD_MAC = '02:00:00:00:00:01';
const NOBODYS_MAC = '02:00:00:00:00:ff';

export function canMakeNetworks(): boolean {
  return canTest(
    'namespaces',
    failureOf([
      ...NEW_NETWORK,
      'sh',
      '-c',
      'ip link add one type veth peer name two && ip link add type bridge',
    ]),
  );
}

/** A namespace lasts as long as a process is in it. `wrapper` runs a command there. */
async function holdNetwork(command: string[]) {
  const holder = new TestProcess('network', [...command, 'sh', '-c', 'echo made && exec sleep 3600']);
  await holder.untilOutput(/made/);
  const wrapper = ['nsenter', `--target=${holder.pid}`, '--user', '--net', '--preserve-credentials'];
  const ip = (line: string) =>
    execFileSync('nsenter', [...wrapper.slice(1), 'ip', ...line.split(' ')], { encoding: 'utf8' });
  ip('link set lo up');
  return { holder, wrapper, ip };
}

export interface NetworkNode {
  readonly address: string;
  /** Runs a command on this machine. */
  wrapper: string[];
  unplug(): void;
  plugIn(): void;
  /** Silently loses what this machine sends to that one. */
  dropPacketsTo(other: NetworkNode): void;
  deliverPacketsTo(other: NetworkNode): void;
  /** As DHCP might. */
  changeAddress(): void;
}

/** A head with a switch, to which nodes are added. There is no way to or from any other network. */
export async function startNetwork() {
  const head = await holdNetwork(NEW_NETWORK);
  head.ip(`link add switch address ${HEAD_MAC} type bridge`);
  head.ip(`address add ${HEAD_ADDRESS}/24 dev switch`);
  head.ip('link set switch up');
  const stops: (() => unknown)[] = [() => head.holder.kill()];
  let lastHost = 1;
  const newAddress = () => `192.0.2.${++lastHost}`;

  // Only a Unix socket is seen from two networks, so a relay has one half on the head and one in this process.
  async function relayOnHead(from: object, to: NetConnectOpts): Promise<void> {
    const relay = `const [from, to] = JSON.parse(process.argv[1]);
      net.createServer({ noDelay: true }, (near) => stream.pipeline(near, net.connect(to), near, () => {}))
        .listen(from, () => console.log('listening'))`;
    const ends = JSON.stringify([from, { ...to, noDelay: true }]);
    const child = new TestProcess('relay', [...head.wrapper, process.execPath, '-e', relay, ends]);
    stops.push(() => child.kill());
    await child.untilOutput(/listening/);
  }
  async function relayHere(from: object, to: NetConnectOpts) {
    const server = createServer({ noDelay: true }, (near) =>
      pipeline(near, connect({ ...to, noDelay: true }), near, () => {}),
    );
    stops.push(() => server.close());
    await once(server.listen(from), 'listening');
    return server;
  }

  return {
    onHead: head.wrapper,
    async addNode(): Promise<NetworkNode> {
      let address = newAddress();
      const port = `port${lastHost}`;
      const { holder, wrapper, ip } = await holdNetwork([...head.wrapper, 'unshare', '--net']);
      stops.push(() => holder.kill());
      head.ip(`link add ${port} type veth peer name cable netns ${holder.pid}`);
      head.ip(`link set ${port} master switch up`);
      ip(`address add ${address}/24 dev cable`);
      ip('link set cable up');
      const states = () => [ip('link show cable'), head.ip('link show switch')];
      await until(() => states().every((state) => state.includes('state UP')), 'the cable to come up');
      return {
        get address() {
          return address;
        },
        wrapper,
        unplug: () => head.ip(`link set ${port} down`),
        plugIn: () => head.ip(`link set ${port} up`),
        dropPacketsTo: (other) => ip(`neighbour replace ${other.address} lladdr ${NOBODYS_MAC} dev cable`),
        deliverPacketsTo: (other) => ip(`neighbour flush to ${other.address} nud all`),
        changeAddress() {
          ip(`address delete ${address}/24 dev cable`);
          address = newAddress();
          ip(`address add ${address}/24 dev cable`);
        },
      };
    },
    /** A URL on this process's loopback that leads to a port on the head's. */
    async reachHead(port: number): Promise<string> {
      const path = join(tempFolder(), 'relay');
      await relayOnHead({ path }, { port, host: '127.0.0.1' });
      const server = await relayHere({ port: 0, host: '127.0.0.1' }, { path });
      return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    },
    /** Makes a port on this process's loopback answer at the head's address as well. */
    async offerOnHead(port: number): Promise<void> {
      const path = join(tempFolder(), 'relay');
      await relayHere({ path }, { port, host: '127.0.0.1' });
      await relayOnHead({ port, host: HEAD_ADDRESS }, { path });
    },
    stop: () => Promise.all(stops.map((stop) => stop())),
  };
}

export type Network = Awaited<ReturnType<typeof startNetwork>>;
