import { expect, it, onTestFinished } from 'vitest';
import { AwsMock } from '../support/metadata-services.js';
import { WAIT_FOR_SIGNAL } from '../support/python.js';
import { ranksJob } from '../support/ranks.js';
import { ownCluster, workerOfRank } from './support.js';

const SLOW_SAVE = `
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(3), save(f"shard-{RANK}.json", "late"), sys.exit()))
barrier()
print("training")
${WAIT_FOR_SIGNAL}`;

it("a warning on node 1 gives every rank the cloud's time to save, and not rank 0's usual drain", async () => {
  const cluster = await ownCluster({ workers: 0, env: { BATON_DRAIN_SECONDS: '1' } });
  const clouds = { a: await new AwsMock().start(), b: await new AwsMock().start() };
  for (const [id, aws] of Object.entries(clouds)) {
    onTestFinished(() => aws.stop());
    await cluster.startWorker({ id, args: ['--notice', 'aws'], env: { BATON_NOTICE_URL: aws.url } });
  }
  const id = await cluster.submit(ranksJob(SLOW_SAVE));
  await cluster.untilLog(id, 'training');
  const warned = await workerOfRank(cluster, id, 1);
  clouds[warned.id].interrupt('stop');

  expect((await warned.exited).code).toBe(0);
  const reason = `on node 1 (${warned.id}), its worker got a warning that AWS will stop this spot instance`;
  expect((await cluster.untilJob(id, 'QUEUED')).attempts).toMatchObject([{ outcome: 'drained', reason }]);
  const files = await cluster.artifact(id);
  expect([0, 1].map((rank) => String(files[`shard-${rank}.json`]))).toEqual(['"late"', '"late"']);
});
