import { afterEach, expect, test } from 'vitest';
import { type Cluster, startCluster } from '../support/cluster.js';
import { fakeGpus } from '../support/fake-gpus.js';
import { Gate } from '../support/scripts.js';
import { until } from '../support/until.js';

let cluster: Cluster;
afterEach(() => cluster?.stop());

const untilReason = (id: string, reason: RegExp) =>
  cluster.untilJob(id, (job) => reason.test(job.waiting_reason ?? ''));

test('a job that fits nowhere holds up nobody, and a node is emptied for a large one that has waited', async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_HOLD_AFTER_SECONDS: '0' } });
  await cluster.startWorker({ env: fakeGpus([{}, {}, {}, {}]).env });
  const gate = new Gate();
  const huge = await cluster.submit({ training_script: 'pass', gpus: 8 });
  const first = await cluster.submit({ training_script: gate.wait, gpus: 1 });
  await cluster.untilJob(first, 'RUNNING');
  expect((await cluster.job(huge)).waiting_reason).toBe('needs 8 GPUs, but the largest worker has 4');
  const tooMuch = { min_vram_gb: /GPU/, min_ram_gb: /of RAM/, min_disk_gb: /disk/ };
  for (const [field, named] of Object.entries(tooMuch)) {
    const id = await cluster.submit({ training_script: 'pass', [field]: 90_000 });
    expect((await untilReason(id, /^needs .*90,?000/)).waiting_reason).toMatch(named);
  }

  const [large, small] = await cluster.submitBatch([4, 1].map((gpus) => ({ training_script: 'pass', gpus })));
  await untilReason(small, new RegExp(`w1 is being held for the larger job ${large}`));
  await untilReason(large, /3 of the 4 GPUs it needs free, and is being held for this job/);
  gate.open();
  const [largeJob, smallJob] = await Promise.all(
    [large, small].map((id) => cluster.untilJob(id, 'COMPLETED')),
  );
  expect(largeJob.updated_at >= largeJob.attempts[0].ended_at).toBe(true);
  expect(largeJob.attempts[0].started_at < smallJob.attempts[0].started_at).toBe(true);
});

test('with --require-approval nothing runs before approval, and each way out of review works', async () => {
  cluster = await startCluster({ workers: 0 });
  const strict = await cluster.startWorker({ id: 'strict', args: ['--require-approval'] });
  const setUp = new Gate();
  const request = {
    training_script: 'print("ran")',
    setup_command: `touch ${setUp.path}`,
    secrets: { KEY: 'hunter2' },
  };
  const inReview = async () =>
    (await cluster.untilJob(await cluster.submit(request), 'PENDING_REVIEW')).job_id;
  const status = async (method, path) => (await cluster.fetch(path, { method })).status;

  const rejected = await inReview();
  await strict.untilOutput(new RegExp(`baton approve ${rejected}`));
  const shown = await (await cluster.ok('GET', `/jobs/${rejected}/request`)).text();
  expect(JSON.parse(shown).spec).toMatchObject({
    training_script: 'print("ran")',
    setup_command: request.setup_command,
    secret_names: ['KEY'],
  });
  expect(shown).not.toContain('hunter2');
  expect(await status('POST', `/jobs/${rejected}/reject`)).toBe(202);
  expect(await status('POST', `/jobs/${rejected}/approve`)).toBe(409);
  await untilReason(rejected, /strict rejected it/);

  const cancelled = await inReview();
  expect(await status('DELETE', `/jobs/${cancelled}`)).toBe(202);
  const approved = await inReview();
  expect(setUp.isOpen).toBe(false);
  expect(await status('POST', `/jobs/${approved}/approve`)).toBe(202);
  await cluster.untilJob(approved, 'COMPLETED');
  expect(setUp.isOpen).toBe(true);

  const orphaned = await inReview();
  await strict.kill();
  await cluster.startWorker();
  expect((await cluster.untilJob(orphaned, 'COMPLETED')).attempts).toMatchObject([
    { outcome: 'lost' },
    { worker_id: 'w1' },
  ]);
  expect(await cluster.untilJob(rejected, 'COMPLETED')).toMatchObject({
    fenced_writes: 0,
    attempts: [{ outcome: 'rejected' }, { worker_id: 'w1' }],
  });
});

test('silence keeps a job from that worker, and says so', async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_APPROVAL_SECONDS: '0.5' } });
  await cluster.startWorker({ args: ['--require-approval'] });
  const job = await untilReason(await cluster.submit('pass'), /w1 did not review it in time/);
  expect(job.attempts).toMatchObject([{ outcome: 'rejected', reason: 'nobody reviewed it within 0.5 s' }]);
  await until(async () => (await cluster.workers())[0].state === 'idle', 'the worker to be free');
});
