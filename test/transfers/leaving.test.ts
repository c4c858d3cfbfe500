import { expect } from 'vitest';
import { testsOnOneCluster } from '../integration/failures/pool.js';
import { largeSaver, storedSaveOf } from '../support/large-saver.js';
import { Gate } from '../support/scripts.js';
import { startSlowLink } from '../support/slow-link.js';

// These take as long as their deadlines, which keeps them out of the default tests.
const test = testsOnOneCluster({ joined: true });

test.concurrent('before a deadline, the drain begins early enough for two saves on a slow link', async ({
  cluster,
  pool,
  onTestFinished,
}) => {
  const link = await startSlowLink({ delayMs: 20, mbit: 4, mbitPerConnection: 4 }, [cluster.join?.port ?? 0]);
  onTestFinished(() => link.stop());
  const deadline = Math.ceil(Date.now() / 1000) + 75;
  const worker = await pool.startWorker({
    args: ['--deadline', String(deadline), '--slots', '2'],
    // The two saves need 16 s.
    env: { ...link.env, BATON_DRAIN_SECONDS: '5' },
  });
  const ids = await Promise.all([1, 2].map(() => pool.submit(largeSaver(4e6))));

  expect(await worker.exited).toEqual({ code: 0, signal: null });
  expect(Date.now()).toBeLessThan(deadline * 1000);
  for (const id of ids) {
    const { attempts } = await cluster.untilJob(id, 'QUEUED');
    expect(attempts).toMatchObject([{ outcome: 'drained', reason: "its worker's deadline is near" }]);
    expect(await storedSaveOf(cluster, id)).toBe('late');
  }
});

test.concurrent('a job keeps a worker from leaving for idleness', async ({ cluster, pool }) => {
  const gate = new Gate();
  const id = await pool.submit(`import time; time.sleep(12); print("slept")\n${gate.wait}`);
  const worker = await pool.startWorker({ args: ['--exit-when-idle', '10'] });
  await cluster.untilLog(id, 'slept');
  expect(await cluster.workers()).toContainEqual(
    expect.objectContaining({ worker_id: worker.id, state: 'busy' }),
  );

  const openedAt = Date.now();
  gate.open();
  expect(await worker.exited).toEqual({ code: 0, signal: null });
  expect(Date.now() - openedAt).toBeGreaterThan(10_000);
  expect(await cluster.job(id)).toMatchObject({ state: 'COMPLETED' });
});
