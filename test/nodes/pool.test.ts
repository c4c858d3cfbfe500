import { expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../../infra/local/ports.js';
import { QUICK_SETTINGS, USUAL_HEARTBEAT } from '../support/baton.js';
import { startCluster } from '../support/cluster.js';
import { LocalPools } from '../support/local-pool.js';
import { Gate } from '../support/scripts.js';
import { until } from '../support/until.js';

test("an elastic job waits for its pool's second machine, and runs on both", async () => {
  const { port } = await reservePort();
  const local = new LocalPools([{ env: { ...QUICK_SETTINGS, ...USUAL_HEARTBEAT } }], {
    joinUrl: `http://127.0.0.1:${port}`,
    workers: true,
  });
  const second = new Gate();
  local.write('start.hook', `mkdir first || until [ -e "${second.path}" ]; do sleep 0.05; done`);
  const cluster = await startCluster({
    serves: 0,
    workers: 0,
    joined: false,
    env: { BATON_POOLS_FILE: local.file },
  });
  onTestFinished(() => cluster.stop().then(() => local.killWorkers()));
  await cluster.startServe({ port });

  const id = await cluster.submit({ training_script: 'print("here")', nodes: 2, min_nodes: 1 });
  await until(async () => (await cluster.json('GET', '/pools')).pools[0].running === 1, 'the first machine');
  expect((await cluster.job(id)).waiting_reason).toContain('the pool local is starting 1 machine');
  second.open();

  const { attempts } = await cluster.untilJob(id, 'COMPLETED');
  expect(attempts.flatMap(({ members }) => members.map(({ worker_id }) => worker_id)).sort()).toEqual(
    local.machines,
  );
  expect(local.callsOf('start')).toHaveLength(2);
});
