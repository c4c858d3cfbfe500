import { expect } from 'vitest';
import { Gate } from '../../support/scripts.js';
import { until } from '../../support/until.js';
import { testsOnOneCluster, untilWorker } from './pool.js';
import { TickingJob } from './ticking-job.js';

const test = testsOnOneCluster({ store: 's3', env: { BATON_SWEEP_SECONDS: '3600' } });
const IMPATIENT = { BATON_STALL_TIMEOUT_SECONDS: '1', BATON_CONNECT_TIMEOUT_SECONDS: '2' };

for (const fault of ['refuse', 'stall'] as const) {
  test.concurrent(`when connections to the store ${fault}, training goes on, the job says why, and it catches up`, async ({
    cluster,
    pool,
  }) => {
    const { link } = await pool.startWorkerBehindProxy('store', IMPATIENT);
    const script = new TickingJob({ savesEveryTicks: 10 });
    const id = await pool.submit(script.request);
    await cluster.untilSaved(id, 10);

    link[fault]();
    const job = await cluster.untilJob(
      id,
      (job) => /store/i.test(job.checkpoint_problem ?? '') && Number(job.checkpoint_age_seconds) > 2,
    );
    expect(job.state).toBe('RUNNING');
    await cluster.untilLog(id, 'No checkpoint can be taken for now');
    await cluster.untilLog(id, `tick 1.${script.ticks() + 1}\n`);

    await link.heal();
    await cluster.untilSaved(id, script.ticks());
    await cluster.untilJob(id, ({ checkpoint_problem }) => checkpoint_problem === null);
    await script.expectUndisturbed(cluster, id);
  });
}

test.concurrent('the job also says why when the store goes away between an upload and its record', async ({
  cluster,
  pool,
}) => {
  let [uploaded, away] = [false, true];
  await pool.startWorkerWithFaultyStore((request) => {
    uploaded ||= /^PUT .*\/checkpoints\//.test(request);
    return uploaded && away && /^PUT .*\/records\//.test(request);
  }, IMPATIENT);
  const script = new TickingJob({ savesEveryTicks: 10 });
  const id = await pool.submit(script.request);
  await cluster.untilJob(id, (job) => /store/i.test(job.checkpoint_problem ?? ''));

  away = false;
  await cluster.untilSaved(id, script.ticks());
  await cluster.untilJob(id, ({ checkpoint_problem }) => checkpoint_problem === null);
  await script.expectUndisturbed(cluster, id);
});

test.concurrent('a worker that is cut off from the store spoils no job, and takes none until it is back', async ({
  cluster,
  pool,
}) => {
  const { worker, link } = await pool.startWorkerBehindProxy('store', IMPATIENT);
  link.refuse();
  const id = await pool.submit({ training_script: 'pass', max_worker_losses: 0 });
  expect((await untilWorker(cluster, worker.id, 'set_aside'))?.problem).toMatch(/store/i);
  const healthy = await pool.startWorker();
  expect((await cluster.untilJob(id, 'COMPLETED')).worker_id).toBe(healthy.id);

  await healthy.terminate();
  const waiting = await pool.submit('pass');
  expect(await cluster.job(waiting)).toMatchObject({ state: 'QUEUED', attempts: [] });
  await link.heal();
  expect((await cluster.untilJob(waiting, 'COMPLETED')).attempts).toMatchObject([{ worker_id: worker.id }]);
});

test.concurrent('a job moves on if its worker loses the store while fetching the checkpoint', async ({
  cluster,
  pool,
}) => {
  let cutOff = false;
  const worker = await pool.startWorkerWithFaultyStore((request) => {
    cutOff ||= /^GET .*\/checkpoints\//.test(request);
    return cutOff;
  }, IMPATIENT);
  const script = new TickingJob({ savesEveryTicks: 5 });
  const id = await pool.submit(script.request);
  await cluster.untilSaved(id, 5);
  await worker.restart();
  await until(() => cutOff, 'the restore to begin');
  await pool.startWorker();

  script.letGo();
  const { attempts } = await cluster.untilJob(id, 'COMPLETED');
  expect(attempts.map(({ outcome }) => outcome)).toEqual(['lost', 'released', 'completed']);
  expect(attempts[1]?.reason).toMatch(/store/i);
  expect(attempts[2]?.resumed_from).not.toBeNull();
});

test.concurrent('a store that refuses a log for good does not keep the job from ending', async ({
  cluster,
  pool,
}) => {
  await pool.startWorkerWithFaultyStore(
    (request, response) => /^PUT .*\/logs\//.test(request) && Boolean(response.writeHead(403).end()),
  );
  const id = await pool.submit('print(("x" * 99 + "\\n") * 50_000)');
  expect((await cluster.untilJob(id, 'COMPLETED')).attempts).toHaveLength(1);
});

test('a script that floods its log and exits while the store is down loses nothing', async ({
  cluster,
  pool,
}) => {
  await pool.startWorker({ env: IMPATIENT });
  const [gate, finished] = [new Gate(), new Gate()];
  const id = await pool.submit(`
import os, sys
print("waiting")
${gate.wait}
sys.stdout.write("".join(f"{n} {'.' * 90}\\n" for n in range(100_000)))
open(os.environ["OUTPUT_DIR"] + "/result.json", "w").write("42")
${finished.openFromPython}
`);
  await cluster.untilLog(id, 'waiting');
  await cluster.minio?.kill();
  gate.open();
  await until(() => finished.isOpen, 'the script to finish');
  const held = await cluster.untilJob(id, ({ checkpoint_problem }) => checkpoint_problem);
  expect(held.state).toBe('RUNNING');
  // Redis takes a capped tail, and the rest waits on the worker.
  expect(held.log_lines).toBeLessThan(30_000);

  await cluster.minio?.restart();
  expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({ result: 42, epoch: 1 });
  const numbers = (await cluster.logs(id)).match(/^\d+/gm) ?? [];
  expect(numbers).toHaveLength(100_000);
  expect(numbers.findIndex((number, index) => Number(number) !== index)).toBe(-1);
});
