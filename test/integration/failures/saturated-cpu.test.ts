import { expect } from 'vitest';
import { Gate } from '../../support/scripts.js';
import { testsOnOneCluster } from './pool.js';

const test = testsOnOneCluster({ env: { BATON_MIN_LEASE_SECONDS: '3', BATON_LEASE_SECONDS: '3' } });

test('a saturated CPU during a large upload costs no attempt', async ({ cluster, pool }) => {
  await Promise.all([pool.startWorker(), pool.startWorker()]);
  const gate = new Gate();
  const id = await pool.submit(`
import os, time
started = time.time()
for _ in range(min(32, 3 * os.cpu_count())):
    if os.fork() == 0:
        while True: pass
with open(os.environ["OUTPUT_DIR"] + "/model.pt", "wb") as file:
    file.write(os.urandom(1 << 20) * 128)
${gate.wait}
time.sleep(max(0, started + 4 - time.time()))
`);
  await cluster.untilJob(id, ({ checkpoint }) => checkpoint?.bytes === 128 * 2 ** 20);
  gate.open();
  expect((await cluster.untilJob(id, 'COMPLETED')).attempts).toHaveLength(1);
});
