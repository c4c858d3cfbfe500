import { expect, it } from 'vitest';
import { Baton } from '../../shared/client/baton.js';
import { ranksJob } from '../support/ranks.js';
import { Gate } from '../support/scripts.js';
import { until } from '../support/until.js';
import { ownCluster } from './support.js';

it("every node's logs can be fetched before and between saves, and half a save cannot", async () => {
  const cluster = await ownCluster({ workers: 2, env: { BATON_LOG_REFRESH_SECONDS: '0.2' } });
  const [first, second] = [new Gate(), new Gate()];
  const script = `
log = open(f"rank-{RANK}.log", "a", buffering=1)
log.write("started\\n")
${first.wait}
save(f"shard-{RANK}.json", 1)
save("own.json", RANK)
commit()
${second.wait}
if RANK == 1:
    save("shard-1.json", 2)
    log.write("went on\\n")
forever()`;
  const id = await cluster.submit(ranksJob(script, { checkpoint_mode: 'explicit', keep_checkpoints: 1 }));
  const job = new Baton({ url: cluster.url, token: cluster.token }).job(id);
  const read = async (path: string) => String(await job.readFile(path));

  await until(async () => (await job.files()).length === 2, 'the logs of both nodes');
  first.open();
  await cluster.untilJob(id, ({ checkpoint }) => checkpoint?.resumable);
  second.open();
  await until(async () => (await read('rank-1.log')) === 'started\nwent on\n', 'the grown log of node 1');
  const others = await Promise.all(['rank-0.log', 'shard-0.json', 'shard-1.json', 'own.json'].map(read));
  expect(others).toEqual(['started\n', '1', '1', '0']);
  expect(await job.checkpoints()).toMatchObject([{ refresh: true }, { resumable: true, current: true }]);
});
