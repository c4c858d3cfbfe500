import { expect, vi } from 'vitest';
import { readSubmission } from '../../../functions/state/records/job-records.js';
import { loadSettings } from '../../../shared/config/settings.js';
import { connectRedis, untilConnected } from '../../../shared/queues/redis.js';
import { createLogger } from '../../../shared/runtime/logger.js';
import { openStore } from '../../../shared/storage/open-store.js';
import { withDependencies } from '../../../workers/attempt/job-dependencies.js';
import { CannotStartYet } from '../../../workers/failures.js';
import { testsOnOneCluster } from './pool.js';

const test = testsOnOneCluster();

// What a worker finds if Redis is wiped just after the dispatch, and the dependency's last record was not yet stored.
test('a job is given back rather than run on the output of an unfinished dependency', async ({
  cluster,
  onTestFinished,
}) => {
  const [first, second = ''] = await cluster.submitBatch([
    { training_script: 'pass' },
    { training_script: 'pass', depends_on: [0] },
  ]);
  const settings = loadSettings(cluster.env);
  const redis = connectRedis(cluster.redis.url, settings, createLogger('worker', settings));
  onTestFinished(() => redis.disconnect());
  const [store] = await Promise.all([openStore(cluster.storeUrl, settings), untilConnected(redis)]);
  const { spec } = await readSubmission(store, second);

  const run = vi.fn();
  await expect(withDependencies({ redis, store }, spec, new AbortController().signal, run)).rejects.toEqual(
    new CannotStartYet(`job ${first}, which it depends on, has not completed`),
  );
  expect(run).not.toHaveBeenCalled();
});
