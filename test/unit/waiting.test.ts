import { expect, test, vi } from 'vitest';
import { Doorbell } from '../../shared/runtime/waiting.js';

test('an overdue wait sets no negative timer, which Node 24 warns about', async () => {
  const timers = vi.spyOn(globalThis, 'setTimeout');
  const waiting = new Doorbell().wait(-1750);
  const delays = timers.mock.calls.map(([, ms]) => ms);
  timers.mockRestore();
  await waiting;
  expect(delays).toEqual([0]);
});
