import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Door, enter, knock } from '../../../workers/nodes/door.js';
import { until } from '../../support/until.js';

test('a door lets in only a member with the key, and one of another rank or attempt is not taken for it', async () => {
  const admitted: number[] = [];
  const door = await Door.open({ address: '127.0.0.1', key: 'key', rank: 0 }, (rank, socket) => {
    admitted.push(rank);
    socket.destroy();
  });
  onTestFinished(() => door.close());
  const at = { ...door.at, key: 'key', rank: 0 };
  for (const wrong of [{ rank: 1 }, { key: 'other' }])
    await expect(knock({ ...at, ...wrong }, 30_000)).rejects.toThrow('something else answers there');

  const stranger = await knock(at, 30_000);
  enter(stranger, 'other', 1);
  await once(stranger.resume(), 'close');
  enter(await knock(at, 30_000), 'key', 2);
  await until(() => admitted.length > 0, 'the member');
  expect(admitted).toEqual([2]);
});

test('a closed port and a silent one are told apart', async () => {
  const silent = createServer((socket) => socket.resume());
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  const at = { ...(silent.address() as { address: string; port: number }), key: 'key', rank: 0 };
  await expect(knock(at, 50)).rejects.toThrow('no answer');
  await once(silent.close(), 'close');
  await expect(knock(at, 30_000)).rejects.toThrow('connection refused');
});
