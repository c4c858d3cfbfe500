import { expect, test } from 'vitest';
import { AddressTowardsHead, parseOwnAddress } from '../../../workers/agent/own-address.js';
import { onLinux } from '../../support/abilities.js';

test.each(['localhost', '127.1', '127.0.0.1:80', '[::1]', 'fe80::1%lo', ''])(
  '%j is no IP address',
  (text) => {
    expect(() => parseOwnAddress(text)).toThrow(/^an IP address$/);
  },
);

test.each(['0.0.0.0', '::', '224.0.0.1', '203.0.113.9'])("%s is not this machine's", (text) => {
  expect(() => parseOwnAddress(text)).toThrow(/^an address of this machine \(.*127\.0\.0\.1/);
});

test.runIf(onLinux())('every loopback address is its own', () => {
  expect(parseOwnAddress('127.3.2.1')).toBe('127.3.2.1');
});

test('a name is followed over IPv4', async () => {
  const address = new AddressTowardsHead(['localhost']);
  await address.refresh();
  expect(address.current).toBe('127.0.0.1');
});
