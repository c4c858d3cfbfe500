import { describe, expect, it } from 'vitest';
import { randomToken } from '../../../shared/contracts/ids.js';
import { MessageRefused } from '../../../shared/protocol/failures.js';
import { layout } from '../../../shared/storage/layout.js';
import { tunnelStatus, withNewToken } from '../../support/access.js';
import { runBaton } from '../../support/baton.js';
import { FACTS, linkTo } from '../../support/protocol-worker.js';
import { checkpointNumbered } from '../../support/simulated-worker.js';
import { until } from '../../support/until.js';
import { Rig } from './rig.js';

const rig = new Rig({ BATON_LEGACY_JOIN: 'false' });
const newToken = (role: 'worker' | 'guest') => withNewToken(rig.admin, `${role}-${randomToken()}`, role);
const startWorker = async (role: 'worker' | 'guest', offer = {}) =>
  rig.startWorker(linkTo(await newToken(role)), offer);
const untilWaiting = (id: string, why: RegExp) =>
  rig.admin.untilJob(id, (job) => why.test(job.waiting_reason ?? ''));
const drained = { kind: 'drained', reason: 'for the test' } as const;

it('a guest gets only jobs with allow_guests, and a confined worker gets any', async () => {
  const labels = { pool: randomToken() };
  const guest = await startWorker('guest', { labels, guest: false, joined_with: 'somebody-else' });
  const own = await rig.admin.submit({ training_script: 'pass', worker_labels: labels, priority: 9 });
  await guest.take(await rig.submitFor(guest, { worker_labels: labels }));
  await untilWaiting(own, /not a guest's, since it has no allow_guests/);
  expect((await rig.admin.workers()).find(({ worker_id }) => worker_id === guest.id)).toMatchObject({
    guest: true,
  });

  await (await startWorker('worker', { labels })).take(own);
  expect((await rig.admin.job(own)).attempts).toMatchObject([{ guest: false }]);
});

describe.each(['guest', 'worker'] as const)('a confined %s', (role) => {
  it('reaches neither Redis nor the store', async () => {
    const token = await newToken(role);
    expect(await tunnelStatus(token)).toBe(403);
    for (const path of ['', '/size?key=records/a', '/object?key=records/a', '/objects?prefix=jobs/'])
      expect((await token.fetch(`/join/store${path}`)).status, path).toBe(403);
    expect((await token.fetch('/join/store/object?key=jobs/a', { method: 'PUT', body: 'x' })).status).toBe(
      403,
    );
  });

  it('can point a job only at what it has stored', async () => {
    const worker = await startWorker(role);
    const task = await rig.run(worker);
    const result_key = layout.result(task.job_id, task.fence);
    await expect(worker.link.commit({ task, checkpoint: checkpointNumbered(task, 1) })).rejects.toThrow(
      MessageRefused,
    );
    await expect(worker.finish(task, { outcome: { kind: 'completed', result_key } })).rejects.toThrow(
      MessageRefused,
    );
    expect(await rig.admin.job(task.job_id)).toMatchObject({ state: 'RUNNING', checkpoint: null });
  });
});

it("a guest takes no other token's id, even after a loss of Redis, until that token is revoked", async () => {
  const [owner, guest] = [await newToken('worker'), linkTo(await newToken('guest'))];
  const [joined, trusted] = [await rig.startWorker(linkTo(owner)), await rig.startWorker(linkTo(rig.admin))];
  const hello = (worker_id: string) => until(() => guest.hello({ worker_id }), 'an answer');
  expect(await hello(trusted.id)).toMatchObject({ status: 'id_taken' });
  expect(await hello(joined.id)).toMatchObject({
    why: expect.stringContaining(`revoke the token ${owner.token_id}`),
  });
  await rig.loseRedis();
  expect(await hello(joined.id)).toMatchObject({ status: 'id_taken' });

  // Only Redis knew this one, which takes its id back with its next heartbeat.
  const squatter = await rig.startWorker(guest, {}, trusted.id);
  await trusted.beat();
  await expect(squatter.beat()).rejects.toThrow('replaced');

  await joined.beat();
  await rig.admin.ok('DELETE', `/tokens/${owner.token_id}`);
  await rig.startWorker(guest, {}, joined.id);
});

it('after a loss of Redis, a guest cannot have a job that it never had', async () => {
  const [holder, guest] = [await startWorker('worker'), await startWorker('guest')];
  const [task, own] = [await rig.run(holder), await rig.run(guest)];
  await rig.loseRedis();
  const { ticket: _, ...assignment } = task;
  const claim = {
    started_at: Date.now() + 1000,
    running_at: Date.now(),
    log_base: 0,
    slot: { job_id: task.job_id },
  };
  for (const fence of [task.fence, `9-${randomToken()}`]) {
    const report = { ...assignment, fence, claim, facts: FACTS };
    expect((await guest.beat([report, { ...own, facts: FACTS }])).verdicts).toEqual(['superseded', 'run']);
    expect(await guest.claim(report)).toEqual({ status: 'fenced' });
  }
  expect((await holder.beat()).verdicts).toEqual(['run']);
  expect((await rig.admin.job(task.job_id)).attempts).toMatchObject([{ worker_id: holder.id, guest: false }]);
  expect((await rig.admin.job(own.job_id)).attempts).toMatchObject([{ worker_id: guest.id, guest: true }]);
});

it('what a guest wrote goes only to a sandbox, also through resume_from, dependencies and a rebuild', async () => {
  const [labels, SANDBOX] = [
    { pool: randomToken() },
    /needs a sandbox, since it loads files that a guest wrote/,
  ];
  const submit = (request = {}) =>
    rig.admin.submit({ training_script: 'pass', worker_labels: labels, ...request });
  const guest = await startWorker('guest', { labels });
  const id = await submit({ allow_guests: true });
  const first = await guest.take(id);
  expect((await rig.admin.job(id)).guest_data).toBe(false);
  await guest.finish(first, { outcome: drained, checkpoint: await rig.upload(first) });
  // It may load its own files.
  await guest.take(id, 2);
  await guest.link.leave(guest);

  const bare = await Promise.all([startWorker('worker', { labels }), startWorker('guest', { labels })]);
  const heir = await submit({ resume_from: id, allow_guests: true });
  for (const each of [id, heir])
    expect(await untilWaiting(each, SANDBOX)).toMatchObject({ guest_data: true });
  await until(async () => (await rig.redis.exists('baton:unrecorded')) === 0, 'the records');
  await rig.loseRedis();
  for (const worker of [...bare, ...bare]) await worker.beat();
  for (const each of [id, heir]) await untilWaiting(each, SANDBOX);

  const sandboxed = await startWorker('worker', { labels, sandbox: 'bwrap' });
  await sandboxed.take(heir);
  await sandboxed.finish(await sandboxed.take(id, 3));
  await sandboxed.link.leave(sandboxed);
  expect(await untilWaiting(await submit({ depends_on: [id] }), SANDBOX)).toMatchObject({
    guest_data: true,
    attempts: [],
  });
});

it('an attempt is not given a dependency that a guest wrote to after it was placed', async () => {
  const [worker, guest] = [await startWorker('worker'), await startWorker('guest')];
  const first = await rig.run(guest);
  const { job_id } = first;
  await guest.finish(first, { outcome: { kind: 'failed', error_code: 'script_failed', error: 'no' } });
  const task = await rig.run(worker, { depends_on: [job_id], depends_on_mode: 'ended' });
  await rig.admin.ok('POST', `/jobs/${job_id}/retry`);
  const second = await guest.take(job_id, 2);
  await guest.link.commit({ task: second, checkpoint: await rig.upload(second) });
  expect(await worker.link.dependency({ task, job_id })).toEqual({ status: 'done', dependency: null });
});

it('"doctor" advises against BATON_LEGACY_JOIN only while it is on', async () => {
  const doctor = async ({ url, token }) =>
    (await runBaton(['doctor'], { env: { BATON_URL: url, BATON_TOKEN: token } })).stdout;
  const legacy = await rig.startAnother({ BATON_LEGACY_JOIN: 'true' });
  const [on, off] = await Promise.all([doctor(legacy), doctor(rig.admin)]);
  expect(on).toContain('Set BATON_LEGACY_JOIN=false');
  expect(off).not.toContain('BATON_LEGACY_JOIN');
});

it('the loss of one control plane does not close the connections of its workers', async () => {
  const second = await rig.startAnother();
  const worker = await rig.startWorker(linkTo({ url: second.url, token: (await newToken('worker')).token }));
  const task = await rig.run(worker);
  await second.close();
  const hash = `baton:worker:${worker.id}`;
  await until(async () => (await rig.redis.pubsub('NUMSUB', hash))[1] === 0, 'its subscription to end');
  await rig.redis.zadd('baton:deadlines:heartbeat', 0, worker.id);
  await until(
    async () => Number(await rig.redis.zscore('baton:deadlines:heartbeat', worker.id)) > 0,
    'the check',
  );
  expect(await rig.redis.hget(hash, 'closed_at')).toBeNull();
  expect((await rig.admin.job(task.job_id)).state).toBe('RUNNING');
});
