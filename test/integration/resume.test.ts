import { afterEach, expect, test } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.js';
import { countingJob, Gate } from '../support/scripts.js';
import { until } from '../support/until.js';

let cluster: Cluster;
afterEach(() => cluster?.stop());

test('a job whose worker is killed resumes on another, through S3', async () => {
  cluster = await startCluster({ store: 's3', workers: 2 });
  const gate = new Gate();
  const id = await cluster.submit(countingJob({ steps: 20, holdAt: 10, gate }));
  const followed = cluster.fetch(`/jobs/${id}/logs`).then((response) => response.text());
  await cluster.untilSaved(id, 10);
  const first = await cluster.job(id);

  await cluster.worker(first.worker_id).kill();
  await cluster.untilLog(id, 'starting at 10');
  gate.open();

  const job = await cluster.untilJob(id, 'COMPLETED');
  expect(job).toMatchObject({ epoch: 2, exit_code: 0, error: null, result: { count: 20, total: 210 } });
  expect(job.worker_id).not.toBe(first.worker_id);
  expect(job.attempts).toMatchObject([
    { epoch: 1, outcome: 'lost', resumed_from: null },
    { epoch: 2, outcome: 'completed', resumed_from: first.checkpoint_key },
  ]);
  expect(await followed).toMatch(
    /step 10\n.*data: \[baton\] Attempt 2 on worker .*step 20\n\nevent: done\ndata: COMPLETED\n\n$/s,
  );
});

test('a frozen worker that thaws cannot change the result, checkpoint or log, though it finishes last', async () => {
  cluster = await startCluster({ workers: 2, env: { BATON_MIN_LEASE_SECONDS: '3' } });
  const [gate, finished] = [new Gate(), new Gate()];
  const id = await cluster.submit(`
import json, os
epoch = os.environ["BATON_EPOCH"]
print("running", epoch)
if epoch == "1":
    ${gate.wait}
json.dump({"epoch": epoch}, open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))
print("finished", epoch)
if epoch == "1":
    ${finished.openFromPython}
`);
  await cluster.untilLog(id, 'running 1');
  const zombie = cluster.worker((await cluster.job(id)).worker_id);
  zombie.freeze();
  const done = await cluster.untilJob(id, 'COMPLETED');
  const log = await cluster.logs(id);

  gate.open();
  await until(() => finished.isOpen, 'the first script to finish');
  zombie.thaw();
  await zombie.untilOutput(/attempt abandoned/);

  const job = await cluster.untilJob(id, ({ fenced_writes }) => fenced_writes > 0);
  expect(job).toMatchObject({ state: 'COMPLETED', result: { epoch: '2' }, checkpoint: done.checkpoint });
  expect(job.attempts).toMatchObject([
    { outcome: 'lost', fenced_writes: job.fenced_writes },
    { outcome: 'completed' },
  ]);
  expect(await cluster.logs(id)).toBe(log);
  expect(log).not.toContain('finished 1');
  expect(String((await cluster.artifact(id))['result.json'])).toBe('{"epoch": "2"}');
});
