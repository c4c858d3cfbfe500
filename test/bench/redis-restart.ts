import type { Cluster } from '../support/cluster.js';
import { until } from '../support/until.js';
import { untilUnbundled } from './batch.js';
import { completed, median, onCluster, repeat, report, spread } from './figures.js';

/** Jobs that fit no worker, each with one record. */
async function keep(cluster: Cluster, count: number) {
  for (let left = count; left > 0; left -= 10_000)
    await cluster.submitBatch(Array(Math.min(left, 10_000)).fill({ training_script: 'pass', gpus: 8 }));
  await untilUnbundled(cluster);
}

/** Seconds from Redis answering again, until a new job has ended and until every record has been checked. */
export async function restartRedis(cluster: Cluster) {
  await cluster.redis.kill();
  await cluster.redis.restart();
  const started = performance.now();
  const seconds = () => (performance.now() - started) / 1000;
  await completed(cluster, await until(() => cluster.submit('pass'), 'a job to be accepted', 600_000));
  const dispatch = seconds();
  await until(() => cluster.json('GET', '/users'), 'the check to end', 600_000);
  return { dispatch, check: seconds() };
}

export function redisRestart({ queued }: { queued: number }) {
  return onCluster({}, async (cluster) => {
    let kept = 0;
    for (const count of [queued / 100, queued]) {
      await keep(cluster, count - kept);
      kept = count;
      const samples = await repeat(3, () => restartRedis(cluster));
      const [dispatch, check] = ['dispatch', 'check'].map((part) => samples.map((sample) => sample[part]));
      const measure = `From a restart of Redis with ${count} jobs kept`;
      report(`${measure} to a new job's end`, spread(dispatch, 's'), '5 s', median(dispatch) <= 5);
      report(`${measure} to the end of the check`, spread(check, 's'));
    }
  });
}
