import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { canTest, failureOf } from './abilities.js';
import { tempFolder } from './temp-folder.js';
import { TestProcess } from './test-process.js';

const NEW_NETWORK = ['unshare', '--map-root-user', '--net'];
export const HEAD_ADDRESS = '192.0.2.1';

export function canMakeNetworks(): boolean {
  return canTest(
    'namespaces',
    failureOf([...NEW_NETWORK, ...'ip link add one type veth peer name two'.split(' ')]),
  );
}

/** A namespace lasts as long as a process is in it. `wrapper` runs a command there. */
async function holdNetwork(command: string[]) {
  const holder = new TestProcess('network', [...command, 'sh', '-c', 'echo made && exec sleep 3600']);
  await holder.untilOutput(/made/);
  const wrapper = ['nsenter', `--target=${holder.pid}`, '--user', '--net', '--preserve-credentials'];
  const ip = (line: string) => void execFileSync('nsenter', [...wrapper.slice(1), 'ip', ...line.split(' ')]);
  ip('link set lo up');
  return { holder, wrapper, ip };
}

/** Two machines with a cable between them, and no way to or from any other network. */
export async function startNetworks() {
  const head = await holdNetwork(NEW_NETWORK);
  const node = await holdNetwork([...head.wrapper, 'unshare', '--net']);
  head.ip(`link add cable type veth peer name cable netns ${node.holder.pid}`);
  head.ip(`address add ${HEAD_ADDRESS}/24 dev cable`);
  node.ip('address add 192.0.2.2/24 dev cable');
  for (const { ip } of [head, node]) ip('link set cable up');
  const stops: (() => unknown)[] = [() => head.holder.kill(), () => node.holder.kill()];

  return {
    onHead: head.wrapper,
    onNode: node.wrapper,
    unplug: () => head.ip('link set cable down'),
    plugIn: () => head.ip('link set cable up'),
    /** A URL on this process's loopback that leads to a port on the head's, by way of a Unix socket. */
    async reachHead(port: number): Promise<string> {
      const path = join(tempFolder(), 'bridge');
      const relay = `net.createServer((near) => stream.pipeline(near, net.connect(${port}, '127.0.0.1'), near, () => {}))
        .listen(process.argv[1], () => console.log('listening'))`;
      const inner = new TestProcess('bridge', [...head.wrapper, process.execPath, '-e', relay, path]);
      await inner.untilOutput(/listening/);
      const outer = createServer((near) => {
        const far = connect(path).on('error', () => near.destroy());
        near
          .on('error', () => far.destroy())
          .pipe(far)
          .pipe(near);
      });
      await once(outer.listen(0, '127.0.0.1'), 'listening');
      stops.push(
        () => inner.kill(),
        () => outer.close(),
      );
      return `http://127.0.0.1:${(outer.address() as AddressInfo).port}`;
    },
    stop: () => Promise.all(stops.map((stop) => stop())),
  };
}
