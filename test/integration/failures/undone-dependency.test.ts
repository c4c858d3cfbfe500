import { Redis } from 'ioredis';
import { expect } from 'vitest';
import { Gate } from '../../support/scripts.js';
import { testsOnOneCluster } from './pool.js';

const test = testsOnOneCluster();

// What a worker finds if Redis is wiped just after the dispatch, and the dependency's last record was not yet stored.
test('a job is given back rather than run on the output of an unfinished dependency', async ({
  cluster,
  pool,
  onTestFinished,
}) => {
  const redis = new Redis(cluster.redis.url);
  onTestFinished(() => redis.disconnect());
  const ran = new Gate();
  await pool.startWorker({ args: ['--require-approval'] });
  const first = await pool.submit('pass');
  const second = await pool.submit({ training_script: ran.openFromPython, depends_on: [first] });
  await cluster.untilJob(first, 'PENDING_REVIEW');
  await cluster.ok('POST', `/jobs/${first}/approve`);
  await cluster.untilJob(second, 'PENDING_REVIEW');

  await redis.hset(`baton:job:${first}`, 'state', 'QUEUED');
  await cluster.ok('POST', `/jobs/${second}/approve`);
  const { attempts } = await cluster.untilJob(second, (job) => job.attempts[0]?.outcome);
  expect(attempts[0]).toMatchObject({
    outcome: 'released',
    reason: `job ${first}, which it depends on, has not completed`,
  });
  expect(ran.isOpen).toBe(false);
});
