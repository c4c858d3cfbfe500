import type { Cluster } from '../support/cluster.js';
import { until } from '../support/until.js';
import { completed, median, onCluster, repeat, report, spread, timed } from './figures.js';

/** Jobs that fit no worker, each with one record. */
async function keep(cluster: Cluster, count: number) {
  for (let left = count; left > 0; left -= 10_000)
    await cluster.submitBatch(Array(Math.min(left, 10_000)).fill({ training_script: 'pass', gpus: 8 }));
}

async function secondsUntilDispatch(cluster: Cluster): Promise<number> {
  await cluster.redis.kill();
  await cluster.redis.restart();
  const submit = () => until(() => cluster.submit('pass'), 'a job to be accepted', 600_000);
  return (await timed(async () => completed(cluster, await submit()))) / 1000;
}

export async function redisRestart({ queued }: { queued: number }) {
  for (const store of ['directory', 's3'] as const) {
    await onCluster({ store }, async (cluster) => {
      let kept = 0;
      for (const count of [queued / 100, queued / 10, queued]) {
        await keep(cluster, count - kept);
        kept = count;
        const seconds = await repeat(3, () => secondsUntilDispatch(cluster));
        const measure = `From a restart of Redis to a new job's end, ${count} jobs kept in the ${store} store`;
        report(measure, spread(seconds, 's'), '5 s', median(seconds) <= 5);
      }
    });
  }
}
