import { canTest, failureOf } from '../support/abilities.js';

const ONLY_LOOPBACK = [
  'unshare',
  '--map-root-user',
  '--net',
  'sh',
  '-c',
  'ip link set lo up && exec "$@"',
  'sh',
];

/** Runs the command with loopback as its only network, where this machine can. */
export function inPrivateNetwork(command: string[]): string[] {
  const canIsolate = canTest('private-network', failureOf([...ONLY_LOOPBACK, 'true']));
  return canIsolate ? [...ONLY_LOOPBACK, 'env', 'PRIVATE_NETWORK=1', ...command] : command;
}

/** torchrun listens on every interface, so its tests run only where there is no other. */
export function hasPrivateNetwork(): boolean {
  const obstacle = 'the tests are not in the private network that "npm run test:frameworks" makes.';
  return canTest('private-network', process.env.PRIVATE_NETWORK ? null : obstacle);
}
