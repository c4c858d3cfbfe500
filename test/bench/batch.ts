import { Redis } from 'ioredis';
import type { Cluster } from '../support/cluster.js';
import { until } from '../support/until.js';
import { cpuMs, median, onCluster, repeat, report, spread, timed } from './figures.js';

const JOBS = 10_000;

/** Until every job has its own object in the store. */
export async function untilUnbundled(cluster: Cluster): Promise<void> {
  const redis = new Redis(cluster.redis.url);
  await until(async () => (await redis.exists('baton:bundles')) === 0, 'the bundles to go', 1_800_000);
  redis.disconnect();
}

export function batch() {
  return onCluster({ workers: 0 }, async (cluster) => {
    const jobs = Array.from({ length: JOBS }, (_, n) => ({ training_script: 'pass', name: `job ${n}` }));
    const pids = { serve: cluster.serveProcesses[0].pid, Redis: cluster.redis.pid };
    // Each batch but the first comes while the sweep is still dissolving the bundles of those before it.
    const samples = await repeat(3, async () => {
      const before = Object.values(pids).map(cpuMs);
      const seconds = (await timed(() => cluster.submitBatch(jobs))) / 1000;
      return { seconds, cpu: Object.values(pids).map((pid, n) => (cpuMs(pid) - before[n]) / 1000) };
    });
    const seconds = samples.map((sample) => sample.seconds);
    report(`A batch of ${JOBS} jobs accepted`, spread(seconds, 's'), '5 s', median(seconds) <= 5);
    for (const [n, name] of Object.keys(pids).entries())
      report(
        `CPU of ${name} meanwhile`,
        spread(
          samples.map(({ cpu }) => cpu[n]),
          's',
        ),
      );
  });
}
