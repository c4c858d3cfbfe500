import { expect, test } from 'vitest';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { startRedis } from '../../support/servers.js';
import { startProxy } from '../../support/tcp-proxy.js';
import { untilWorker } from './pool.js';
import { TickingJob } from './ticking-job.js';

const LEASE_SECONDS = 3;
const env = {
  BATON_MIN_LEASE_SECONDS: String(LEASE_SECONDS),
  BATON_LEASE_SECONDS: String(LEASE_SECONDS),
  BATON_CONNECT_TIMEOUT_SECONDS: '2',
  // So that nothing here is rescued by the periodic sweep.
  BATON_SWEEP_SECONDS: '3600',
};

interface Part {
  kill(): Promise<unknown>;
  restart(): Promise<unknown>;
  freeze(): void;
  thaw(): void;
}

/** One job trains through the outage, one exits during it, and one waits for the slot of the second. */
async function expectToOutlast(cluster: Cluster, begin: () => unknown, end: () => unknown) {
  const [training, exiting] = [new TickingJob({ savesEveryTicks: 10 }), new TickingJob()];
  const [trainingId = '', exitingId = '', waitingId = ''] = await cluster.submitBatch([
    training.request,
    exiting.request,
    { training_script: 'pass' },
  ]);
  await Promise.all([training.untilTrained(0), exiting.untilTrained(0)]);

  await begin();
  exiting.letGo();
  await exiting.untilGone();
  await training.untilTrained(LEASE_SECONDS * 1.2);
  await end();

  expect((await cluster.untilJob(waitingId, 'COMPLETED')).attempts).toHaveLength(1);
  await exiting.expectUndisturbed(cluster, exitingId);
  await cluster.untilSaved(trainingId, training.ticks());
  await training.expectUndisturbed(cluster, trainingId);
}

test.concurrent.for(['handlers', 'api', 'redis'] as const)(
  'with %s frozen, and then killed, for longer than any lease, no job moves and nothing is lost',
  async (name, { onTestFinished }) => {
    const cluster = await startCluster({ serves: 0, workers: 0, env });
    onTestFinished(() => cluster.stop());
    const [api, handlers] = await Promise.all([
      cluster.startServe({ args: ['--only', 'api'] }),
      cluster.startServe({ args: ['--only', 'handlers'] }),
      cluster.startWorker(),
      cluster.startWorker(),
    ]);
    const part: Part = { api, handlers, redis: cluster.redis }[name];

    await expectToOutlast(
      cluster,
      () => part.freeze(),
      () => part.thaw(),
    );
    await expectToOutlast(
      cluster,
      () => part.kill(),
      () => part.restart(),
    );
  },
);

test.concurrent('after an outage of Redis, a slow worker gets a whole lease and a dead one is noticed', async ({
  onTestFinished,
}) => {
  const cluster = await startCluster({ workers: 3, env });
  onTestFinished(() => cluster.stop());
  const [onSlow, onDead] = [new TickingJob(), new TickingJob()];
  const [slowId = '', deadId = ''] = await cluster.submitBatch([onSlow.request, onDead.request]);
  await Promise.all([onSlow.untilTrained(0), onDead.untilTrained(0)]);
  const slow = cluster.worker((await cluster.job(slowId)).worker_id);
  const dead = cluster.worker((await cluster.job(deadId)).worker_id);

  cluster.redis.freeze();
  slow.freeze();
  await dead.kill();
  await onSlow.untilTrained(LEASE_SECONDS * 1.2);
  cluster.redis.thaw();
  await onSlow.untilTrained(LEASE_SECONDS / 4);
  slow.thaw();

  await onDead.untilTrained(0, 2);
  await onSlow.expectUndisturbed(cluster, slowId);
});

test.concurrent('when the host of Redis goes silent, everyone finds its replacement at the same address', async ({
  onTestFinished,
}) => {
  const [cluster, replacement] = await Promise.all([
    startCluster({ serves: 0, workers: 0, env }),
    startRedis(),
  ]);
  const address = await startProxy(cluster.redis.port);
  onTestFinished(async () => void (await Promise.all([cluster.stop(), replacement.stop(), address.stop()])));
  cluster.env.BATON_REDIS_URL = address.via(cluster.redis.url);
  const [, worker] = await Promise.all([cluster.startServe(), cluster.startWorker()]);
  const script = new TickingJob();
  const id = await cluster.submit(script.request);
  await cluster.untilLog(id, 'tick 1.3');

  cluster.redis.freeze();
  address.retarget(replacement.port);
  await untilWorker(cluster, worker.id, 'busy');
  await script.expectUndisturbed(cluster, id);
  await cluster.untilJob(await cluster.submit('pass'), 'COMPLETED');
});
