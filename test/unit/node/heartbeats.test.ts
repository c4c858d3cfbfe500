import { expect, test } from 'vitest';
import { Heartbeats } from '../../../workers/agent/heartbeats.js';

test('waiting for a heartbeat does not hang once they have stopped', async () => {
  const heartbeats = new Heartbeats({}, {}, {});
  heartbeats.stop();
  await heartbeats.keepBeating(1000);
  expect(await heartbeats.beatAndWait()).toBe(false);
});
