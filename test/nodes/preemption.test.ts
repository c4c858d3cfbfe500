import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ADMIN_TOKEN, withNewToken } from '../support/access.js';
import { fakeGpus } from '../support/fake-gpus.js';
import { ranksJob } from '../support/ranks.js';
import { outcomesOf, ownCluster } from './support.js';

const FAR_PEERS = { NODE_OPTIONS: `--require "${join(import.meta.dirname, '../support/far-peers.cjs')}"` };

const SAVES_ON_SIGTERM = `
step = load(f"shard-{RANK}.json", 0)
if EPOCH > 1:
    save("result.json", [step, load(f"shard-{1 - RANK}.json")])
    sys.exit()
stop = []
signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
while not barrier(bool(stop)):
    step += 1
    print("step", step)
    time.sleep(0.05)
# Rank 1 has heard from rank 0, perhaps before its own signal has come.
with open(f"shard-{RANK}.json", "w") as file:
    time.sleep(0.5)
    json.dump(step, file)
if RANK == 0:
    # The member that was told no reason ends first.
    peers[0].recv(1)
    time.sleep(0.3)`;

test('a borrower on two nodes saves on both for a job that needs one of them, and repeats no step', async () => {
  const cluster = await ownCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
  const [owner, borrower] = await Promise.all([
    withNewToken(cluster, 'speech'),
    withNewToken(cluster, 'vision'),
    cluster.ok('PUT', '/users/speech', { guaranteed_gpus: 1 }),
    ...[1, 2].map((serial) => cluster.startWorker({ env: { ...fakeGpus([{ serial }]).env, ...FAR_PEERS } })),
  ]);
  const id = await borrower.submit(ranksJob(SAVES_ON_SIGTERM, { gpus: 1 }));
  await borrower.untilLog(id, 'step 3');
  await owner.untilJob(await owner.submit({ training_script: 'pass', gpus: 1 }), 'COMPLETED');

  const job = await borrower.untilJob(id, 'COMPLETED');
  expect(outcomesOf(job)).toEqual(['drained', 'completed']);
  expect(job.attempts[0]?.reason).toMatch(/^pre-empted by a job of speech/);
  const steps = [...(await borrower.logs(id)).matchAll(/step (\d+)/g)].map(([, step]) => Number(step));
  expect(job.result).toEqual([Math.max(...steps), Math.max(...steps)]);
});
