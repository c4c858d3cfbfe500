import { expect, test } from 'vitest';
import { ADMIN_TOKEN, withNewToken } from '../support/access.js';
import { startCluster } from '../support/cluster.js';
import { linkTo, ProtocolWorker } from '../support/protocol-worker.js';
import { buildReleases, startReleasedWorker } from '../support/release.js';
import { until } from '../support/until.js';
import { untilStored } from './until-stored.js';

test.for(await buildReleases())(
  'the worker of $name gets no part of a job on several nodes, and its scripts leave such a job whole',
  async (release, { onTestFinished }) => {
    const env = {
      BATON_ADMIN_TOKEN: ADMIN_TOKEN,
      BATON_MIN_LEASE_SECONDS: '600',
      BATON_LEASE_SECONDS: '600',
    };
    const cluster = await startCluster({ workers: 0, env });
    onTestFinished(() => cluster.stop());
    const link = linkTo(await withNewToken(cluster, 'nodes', 'worker'));
    async function startMember(id: string) {
      const offer = { address: '127.0.0.1', labels: { simulated: 'yes' } };
      const worker = await new ProtocolWorker(link, id, offer).start();
      onTestFinished(() => worker.hangUp());
      return worker;
    }

    await startReleasedWorker(cluster, release, { id: 'released', args: ['--label', 'real=yes'] });
    const first = await startMember('first');
    const id = await cluster.submit({ training_script: 'pass', nodes: 2 });
    const elastic = await cluster.submit({
      training_script: 'pass',
      nodes: 2,
      min_nodes: 1,
      worker_labels: { real: 'yes' },
    });
    const ordinary = await cluster.submit({ training_script: 'pass', worker_labels: { real: 'yes' } });
    expect(await cluster.untilJob(ordinary)).toMatchObject({ state: 'COMPLETED', worker_id: 'released' });
    for (const waiting of [id, elastic])
      expect(await cluster.job(waiting)).toMatchObject({ state: 'QUEUED', attempts: [] });

    // A member's worker is started again as the release, whose own script then ends the attempt.
    const team = [first, await startMember('second')];
    const tasks = await Promise.all(team.map((worker) => worker.take(id)));
    const [leader, other] = tasks[0].rank === 0 ? team : team.reverse();
    other.hangUp();
    await startReleasedWorker(cluster, release, { id: other.id });
    await cluster.untilJob(id, 'QUEUED');
    expect((await leader.beat()).verdicts).toEqual(['superseded']);
    leader.tasks.clear();
    await leader.beat();

    const next = [leader, await startMember('third')];
    for (const worker of next) await worker.take(id, 2);
    await untilStored(cluster);
    await cluster.redis.restart({ wipe: true });
    for (const worker of next)
      await until(async () => (await worker.beat()).verdicts[0] === 'run', 'the rebuild');
    const membersOn = (workers: ProtocolWorker[]) => workers.map((worker) => ({ worker_id: worker.id }));
    expect(await cluster.untilJob(id, 'RUNNING')).toMatchObject({
      nodes: 2,
      attempts: [
        { outcome: 'lost', members: membersOn([leader, other]) },
        { outcome: null, members: membersOn(next) },
      ],
    });
  },
);
