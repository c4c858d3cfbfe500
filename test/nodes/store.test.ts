// Rounds in which one member cannot reach the store, while the other has uploaded its part.
import { expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../shared/config/settings.js';
import { listSorted } from '../../shared/storage/objects.js';
import { openStore } from '../../shared/storage/open-store.js';
import { USUAL_HEARTBEAT } from '../support/baton.js';
import { ranksJob } from '../support/ranks.js';
import { Gate } from '../support/scripts.js';
import { startProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { outcomesOf, ownCluster, savedBy, untilSaved, workerOfRank } from './support.js';

/**
 * Step 1 is stored. Both have committed step 2, or with `exits` have ended on it. Only the other rank's part of it is in
 * the store.
 */
async function halfUploaded(cutOffRank: number, { exits = false } = {}) {
  const env = { ...USUAL_HEARTBEAT, BATON_DRAIN_SECONDS: '6' };
  const cluster = await ownCluster({ workers: 0, store: 's3', joined: false, env });
  const { port, endpoint } = cluster.minio;
  const links = { w1: await startProxy(port), w2: await startProxy(port) };
  const store = await openStore(cluster.storeUrl, loadSettings({}), cluster.env);
  onTestFinished(async () => {
    await Promise.all([links.w1.stop(), links.w2.stop(), store.close()]);
  });
  await Promise.all(
    Object.entries(links).map(([id, link]) =>
      cluster.startWorker({ id, env: { AWS_ENDPOINT_URL: link.via(endpoint) } }),
    ),
  );
  const [second, end] = [new Gate(), new Gate()];
  const script = `
if EPOCH > 1:
    save("result.json", [load(f"shard-{rank}.json") for rank in (0, 1)])
    sys.exit()
save(f"shard-{RANK}.json", 1)
commit()
${second.wait}
save(f"shard-{RANK}.json", 2)
${exits ? 'sys.exit()' : 'commit()'}
${end.wait}`;
  const id = await cluster.submit(ranksJob(script, { min_nodes: 1, checkpoint_mode: 'explicit' }));
  await untilSaved(cluster, id, 'shard-1.json', 1);
  const countPacks = async () =>
    (await listSorted(store, `jobs/${id}/checkpoints/`)).filter(({ key }) => key.endsWith('.zip')).length;
  const packsBefore = await countPacks();
  const cutOff = await workerOfRank(cluster, id, cutOffRank);
  links[cutOff.id].refuse();
  second.open();
  await until(async () => (await countPacks()) > packsBefore, "the other rank's pack");
  return { cluster, id, cutOff, link: links[cutOff.id], end };
}

test.each([0, 1])(
  'rank %i dies in mid-round, and the job goes on from the checkpoint before',
  async (rank) => {
    const { cluster, id, cutOff } = await halfUploaded(rank);
    await cutOff.kill();
    const job = await cluster.untilJob(id, 'COMPLETED');
    expect(outcomesOf(job)).toEqual(['lost', 'completed']);
    expect(job.result).toEqual([1, 1]);
  },
);

test.each([0, 1])(
  'rank %i is drained before the final checkpoint is stored, and the job goes on from the one before',
  async (rank) => {
    const { cluster, id, cutOff } = await halfUploaded(rank, { exits: true });
    await cutOff.terminate();
    const job = await cluster.untilJob(id, 'COMPLETED');
    expect(job.result).toEqual([1, 1]);
    // On a busy machine, the worker may be gone before the outcome is recorded.
    expect(`${job.attempts[0].outcome}: ${job.attempts[0].reason}`).toMatch(
      /^drained: .*ran out of time|^lost: /,
    );
  },
);

test('the job names the node that cannot upload, and the round is committed once it can', async () => {
  const { cluster, id, cutOff, link, end } = await halfUploaded(1);
  await cluster.untilJob(id, (job) => job.checkpoint_problem?.includes(`node 1 (${cutOff.id})`));
  expect(await savedBy(cluster, id)).toEqual({ 'shard-0.json': 1, 'shard-1.json': 1 });
  await link.heal();
  expect(await untilSaved(cluster, id, 'shard-1.json', 2)).toEqual({ 'shard-0.json': 2, 'shard-1.json': 2 });
  end.open();
  expect(outcomesOf(await cluster.untilJob(id, 'COMPLETED'))).toEqual(['completed']);
});
