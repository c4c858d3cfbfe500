import { Redis } from 'ioredis';
import { afterEach, expect, test } from 'vitest';
import { ADMIN_TOKEN } from '../support/access.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { buildReleases, startReleasedWorker } from '../support/release.js';

let cluster: Cluster;
afterEach(() => cluster?.stop());

test.each(await buildReleases())(
  'the worker of $name runs a job of a large batch whose submissions are still in their bundle',
  async (release) => {
    cluster = await startCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
    await startReleasedWorker(cluster, release, { id: 'released', joined: false });
    const redis = new Redis(cluster.redis.url);
    await redis.set('baton:dissolving', 'by another sweep').finally(() => redis.disconnect());
    const fitsNoWorker = { training_script: 'pass', gpus: 8 };
    const [dependency, job] = await cluster.submitBatch([
      fitsNoWorker,
      { training_script: 'pass', depends_on: [0], depends_on_mode: 'ended' },
      ...Array(40).fill(fitsNoWorker),
    ]);
    await cluster.ok('DELETE', `/jobs/${dependency}`);
    expect(await cluster.untilJob(job)).toMatchObject({ state: 'COMPLETED', epoch: 1 });
  },
);
