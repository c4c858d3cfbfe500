// Two control planes and a pool of real workers, while control planes, machines and Redis die. SEED and FAULTS vary it.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../../infra/local/ports.js';
import { QUICK_SETTINGS } from '../support/baton.js';
import { startCluster } from '../support/cluster.js';
import { LocalPools } from '../support/local-pool.js';
import { countingJob } from '../support/scripts.js';
import { until } from '../support/until.js';

const MAX = 3;
const faults = fc.sample(
  fc.record({
    kind: fc.constantFrom('head', 'head', 'handlers', 'handlers', 'machine', 'redis', 'start', 'list'),
    afterMs: fc.integer({ min: 200, max: 3000 }),
  }),
  { seed: Number(process.env.SEED ?? 18), numRuns: Number(process.env.FAULTS ?? 12), unbiased: true },
);

test('no machine is started twice, forgotten or above max, and every job completes', async () => {
  const { port } = await reservePort();
  // If Redis is wiped just after a worker has signed off, its machine is taken for a silent one.
  const pool = {
    max: MAX,
    idle_seconds: 0.5,
    lost_seconds: 20,
    command_timeout_seconds: 10,
    env: QUICK_SETTINGS,
  };
  const local = new LocalPools([pool], { joinUrl: `http://127.0.0.1:${port}`, workers: true });
  local.write('started.hook', 'ls machines | wc -l >> counts; sleep 0.5; ! rm fail-start');
  local.write('list.hook', '! rm fail-list || exit 1');
  const env = {
    BATON_POOLS_FILE: local.file,
    BATON_ADMIN_TOKEN: 'the-admin-token',
    BATON_MIN_LEASE_SECONDS: '5',
  };
  const cluster = await startCluster({ serves: 0, workers: 0, joined: false, env });
  onTestFinished(() => cluster.stop().then(() => local.killWorkers()));
  const serves = {
    head: await cluster.startServe({ port }),
    handlers: await cluster.startServe({ args: ['--only', 'handlers'] }),
  };

  const ids = [];
  for (const { kind, afterMs } of faults) {
    const request = { ...countingJob({ steps: 10, stepSeconds: 0.1 }), max_worker_losses: 100 };
    ids.push(await until(() => cluster.submit(request), 'a job to be accepted'));
    // Not a wait for anything: it is when the fault strikes.
    await sleep(afterMs);
    if (kind in serves) serves[kind] = await serves[kind].restart();
    else if (kind === 'redis') await cluster.redis.restart({ wipe: true });
    else if (kind === 'machine') local.killWorkers(local.machines.slice(0, 1));
    else local.write(`fail-${kind}`, '');
  }

  for (const id of ids)
    expect((await cluster.untilJob(id, 'COMPLETED', 400_000)).result).toEqual({ count: 10, total: 55 });
  let left: unknown[] = [];
  await until(
    async () => {
      left = (await cluster.json('GET', '/pools')).pools[0].machines;
      return left.length === 0;
    },
    () =>
      `all to be stopped, but there are ${JSON.stringify(left)}, and the provider has [${local.machines}]`,
  );
  const started = local.callsOf('start');
  expect(new Set(started).size).toBe(started.length);
  expect(started.filter((id) => !local.callsOf('stop').includes(id))).toEqual([]);
  expect(Math.max(...local.read('counts').split('\n').map(Number))).toBeLessThanOrEqual(MAX);
  expect([local.machines, await cluster.workers()]).toEqual([[], []]);
}, 900_000);
