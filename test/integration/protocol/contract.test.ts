import { Queue } from 'bullmq';
import { describe, expect, it, onTestFinished } from 'vitest';
import { manifestKey } from '../../../shared/checkpoint/manifest.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import { PACKS_PER_RANK } from '../../../shared/contracts/members.js';
import { MessageRefused, SignatureRefused } from '../../../shared/protocol/failures.js';
import { QUEUE_PREFIX, workerQueueName } from '../../../shared/queues/names.js';
import { MIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, readObject } from '../../../shared/storage/objects.js';
import { ObjectMissing, StoreRefused } from '../../../shared/storage/store.js';
import { FACTS, OFFER } from '../../support/protocol-worker.js';
import { until } from '../../support/until.js';
import { Rig } from './rig.js';

const rig = new Rig({ BATON_LEGACY_JOIN: 'false' });

describe.each(Object.entries(rig.bindings))('the protocol %s', (_, bind) => {
  async function startWorker(...rest: [offer?: object, id?: string, intervalMs?: number]) {
    const link = await bind();
    onTestFinished(() => link.close());
    return rig.startWorker(link, ...rest);
  }

  it("takes a job from its worker's queue to its end, and every call may be made twice", async () => {
    const worker = await startWorker();
    const { link, pass } = worker;
    const id = await rig.submitFor(worker, { secrets: { KEY: 'hidden-value' } });
    const assignment = await worker.untilAssigned(id);
    expect(assignment.rank).toBe(0);
    const queue = new Queue(workerQueueName(worker.id), { connection: rig.redis, prefix: QUEUE_PREFIX });
    await until(
      async () => (await queue.getJobCountByTypes('waiting', 'active')) === 0,
      'its queue to empty',
    );
    expect((await worker.beat()).assignments).toEqual([assignment]);
    expect(await link.claim({ pass, assignment: { ...assignment, rank: 1 } })).toEqual({ status: 'fenced' });

    const claimed = await worker.claim(assignment);
    expect(claimed).toMatchObject({ status: 'done', secrets: { KEY: 'hidden-value' }, job: { job_id: id } });
    expect(await worker.claim(assignment)).toMatchObject({ status: 'done', slot: { job_id: id } });
    const task = await worker.take(id);
    expect(await link.request({ task })).toMatchObject({ spec: { training_script: 'pass' } });
    const checkpoint = await rig.upload(task);
    for (const _ of ['once', 'again']) {
      const bytes = Buffer.from('o één\ne two\n');
      expect(await link.appendLog({ task, first: 0, bytes })).toMatchObject({ status: 'done', accepted: 2 });
      expect(await link.storeLog({ task })).toEqual({ status: 'done' });
      expect(await link.commit({ task, checkpoint })).toEqual({ status: 'done' });
    }
    const records = await listSorted(rig.store, layout.recordsOf(id));
    expect(String(await readObject(rig.store, records.at(-2)?.key ?? ''))).toContain(checkpoint.id);
    expect(await listSorted(rig.store, layout.logsOf(id))).toHaveLength(1);
    expect((await worker.beat()).verdicts).toEqual(['run']);

    for (const result of ['{"loss":1}', '{"loss":2}'])
      expect(await worker.finish(task, { outcome: { kind: 'completed', result } })).toEqual({
        status: 'done',
      });
    expect(await rig.admin.untilJob(id, 'COMPLETED')).toMatchObject({ result: { loss: 1 }, epoch: 1 });
    expect(await rig.admin.logs(id)).toBe('één\ntwo\n');
  });

  it('wakes a worker for a verdict, and gives back what it declines or leaves behind', async () => {
    const worker = await startWorker();
    const { link, pass } = worker;
    const cancelled = await rig.run(worker);
    worker.events.length = 0;
    await rig.admin.ok('DELETE', `/jobs/${cancelled.job_id}`);
    await until(() => worker.events.some(({ kind }) => kind === 'wake'), 'a wake-up');
    expect((await worker.beat()).verdicts).toEqual(['cancelled']);

    const assignment = await worker.untilAssigned(await rig.submitFor(worker));
    expect(await link.decline({ pass, assignment })).toEqual({ status: 'done' });
    const left = await worker.take(assignment.job_id, 2);
    await link.leave({ pass });
    const { state, attempts } = await rig.admin.job(left.job_id);
    expect([state, ...attempts.map(({ outcome }) => outcome)]).toEqual(['QUEUED', 'drained', 'drained']);
    expect(await link.request({ task: left })).toEqual({ status: 'fenced' });
  });

  it("describes and pins a job's dependencies, and no other job", async () => {
    const worker = await startWorker();
    const { link } = worker;
    const [first, stranger] = [await rig.run(worker), await rig.run(worker)];
    const checkpoint = await rig.upload(first);
    await worker.finish(first, { checkpoint, outcome: { kind: 'completed', result: '7' } });
    const task = await rig.run(worker, { depends_on: [first.job_id] });
    const { job_id } = first;
    expect(await link.dependency({ task, job_id })).toMatchObject({
      dependency: { state: 'COMPLETED', result: 7, checkpointId: checkpoint.id },
    });
    expect(await rig.redis.zcard(`baton:job:${job_id}:pins`)).toBe(1);
    await link.pin({ task, job_id, checkpoint_id: checkpoint.id, keep: false });
    expect(await rig.redis.zcard(`baton:job:${job_id}:pins`)).toBe(0);
    await expect(link.dependency({ task, job_id: stranger.job_id })).rejects.toThrow(MessageRefused);
  });

  it("passes on the store's errors as themselves", async () => {
    const worker = await startWorker();
    const task = await rig.run(worker);
    expect(await worker.link.checkStore(worker)).toEqual({ status: 'done' });
    expect((await worker.link.storeId(worker)).store_id).toMatch(/^[0-9a-f]{12}$/);
    await rig.store.delete([layout.submission(task.job_id)]);
    await expect(worker.link.request({ task })).rejects.toThrow(ObjectMissing);
    await worker.finish(task);
  });

  it('refuses a bad message, which changes nothing, and cuts a long text', async () => {
    const worker = await startWorker();
    const { link } = worker;
    const [task, other] = [await rig.run(worker), await rig.run(worker)];
    const [checkpoint, others] = [await rig.upload(task), await rig.upload(other)];
    const finish = (outcome, more = {}) => link.finish({ task, outcome, facts: FACTS, ...more });
    const beat = (changes) => link.heartbeat({ ...worker.heartbeatWith([]), ...changes });
    const log = (text: string) => link.appendLog({ task, first: 0, bytes: Buffer.from(text) });
    const completed = { kind: 'completed' };
    const before = await rig.admin.job(task.job_id);
    const bad: Record<string, () => Promise<unknown>> = {
      'an id with a colon': () => link.hello({ worker_id: 'a:slots' }),
      'a line with no source': () => log('no tag\n'),
      'half a line': () => log('o half'),
      'a huge chunk': () => log(`o ${'x'.repeat(2 * MIB)}\n`),
      "another attempt's checkpoint": () => link.commit({ task, checkpoint: others }),
      'a checkpoint numbered 0': () =>
        link.commit({ task, checkpoint: { ...checkpoint, id: `${task.fence}-0` } }),
      'a size that Lua would round': () =>
        link.commit({ task, checkpoint: { ...checkpoint, bytes: 2 ** 52 } }),
      'a negative size': () => link.commit({ task, checkpoint: { ...checkpoint, files: -1 } }),
      'a result that is no JSON': () => finish({ ...completed, result: '{' }),
      "another job's record as the result": () =>
        finish({ ...completed, result_key: layout.submission(other.job_id) }),
      'a failure with no error': () => finish({ kind: 'failed', error_code: 'script_failed' }),
      'an unknown outcome': () => finish({ kind: 'lost' }),
      "another attempt's strays": () => finish(completed, { facts: { ...FACTS, strays: others } }),
      'an exit with no start': () =>
        finish(completed, {
          facts: { ...FACTS, script_started: false, script_exited: true, script_ran_ms: 1 },
        }),
      'a million slots': () => beat({ offer: { ...OFFER, slots: 1e6 } }),
      'no interval': () => beat({ interval_ms: 0 }),
      'too many attempts': () =>
        beat({ attempts: Array(1025).fill({ ...task, ticket: undefined, facts: FACTS }) }),
    };
    for (const [what, send] of Object.entries(bad))
      await expect(send(), what).rejects.toThrow(MessageRefused);
    expect(await rig.admin.job(task.job_id)).toEqual(before);

    await finish({ kind: 'failed', error_code: 'script_failed', error: '\u0001'.repeat(MIB) });
    expect((await rig.admin.untilJob(task.job_id, 'FAILED')).error).toHaveLength(32 * 1024);
  });

  it('has a rebuilt Redis adopt an attempt on the word of its ticket', async () => {
    const worker = await startWorker();
    const task = await rig.run(worker);
    await rig.loseRedis();
    const first = { task, first: 0, bytes: Buffer.from('o still here\n') };
    expect(await worker.link.appendLog(first)).toEqual({ status: 'unknown' });
    expect(await worker.beat()).toMatchObject({ verdicts: ['run'], needs_offer: true });
    expect(await worker.link.appendLog(first)).toMatchObject({ accepted: 1 });
    expect(await rig.admin.job(task.job_id)).toMatchObject({
      state: 'RUNNING',
      worker_id: worker.id,
      epoch: 1,
    });
  });

  /** Two workers, and what submits a job on both and gives its members by rank, once each has its assignment. */
  async function startPair() {
    const offer = { labels: { pair: randomToken() }, address: '127.0.0.1' };
    const workers = [await startWorker(offer), await startWorker(offer)];
    return async (request = {}) => {
      const id = await rig.submitFor(workers[0], { worker_labels: offer.labels, nodes: 2, ...request });
      const members = await Promise.all(
        workers.map(async (worker) => ({
          worker,
          link: worker.link,
          assignment: await worker.untilAssigned(id),
        })),
      );
      return members.sort((a, b) => a.assignment.rank - b.assignment.rank);
    };
  }

  it('gives each of two members its own rank, packs and pins, and rank 0 the last word', async () => {
    const assign = await startPair();
    const [maker, helper] = await assign();
    const input = await maker.worker.take(maker.assignment.job_id);
    const output = await rig.upload(input);
    await maker.worker.finish(input, { checkpoint: output });
    expect(await helper.worker.claim(helper.assignment)).toEqual({ status: 'fenced' });

    const [leader, other] = await assign({ depends_on: [input.job_id] });
    const { job_id, fence } = leader.assignment;
    expect(other.assignment).toEqual({ job_id, fence, rank: 1 });
    expect((await other.worker.beat()).assignments).toEqual([other.assignment]);
    for (const call of ['claim', 'decline'] as const)
      expect(await other.link[call]({ pass: other.worker.pass, assignment: leader.assignment })).toEqual({
        status: 'fenced',
      });
    const members = [leader, other].map(({ worker }, rank) => ({
      rank,
      worker_id: worker.id,
      address: '127.0.0.1',
    }));
    expect(await other.worker.claim(other.assignment)).toMatchObject({ job: { attempts: [{ members }] } });
    const [first, task] = [await leader.worker.take(job_id), await other.worker.take(job_id)];

    const point = { address: '127.0.0.1', port: 1, key: 'secret' };
    expect(await other.link.meet({ task, point })).toEqual({ status: 'done' });
    await leader.link.meet({ task: first, point });
    expect(await other.link.meet({ task })).toEqual({ status: 'done', point });

    await leader.link.dependency({ task: first, job_id: input.job_id });
    await other.link.dependency({ task, job_id: input.job_id });
    await leader.link.pin({ task: first, job_id: input.job_id, checkpoint_id: output.id, keep: false });
    expect(await rig.redis.zcard(`baton:job:${input.job_id}:pins`)).toBe(1);

    const checkpoint = await rig.upload(first);
    const packOf = (rank) =>
      `${layout.checkpoint(job_id, checkpoint.id)}pack-${rank * PACKS_PER_RANK + 1}.zip`;
    const bytes = Buffer.from('a pack');
    expect(await other.link.putObject({ task, key: packOf(1), bytes })).toMatchObject({ status: 'done' });
    await expect(leader.link.putObject({ task: first, key: packOf(1), bytes })).rejects.toThrow(StoreRefused);
    for (const key of [packOf(0), packOf(2), manifestKey(job_id, `${fence}-2`), layout.result(job_id, fence)])
      await expect(other.link.putObject({ task, key, bytes }), key).rejects.toThrow(/may not write/);
    await expect(other.link.commit({ task, checkpoint })).rejects.toThrow(MessageRefused);
    for (const report of [
      { outcome: { kind: 'completed' } },
      { outcome: { kind: 'drained', reason: '' }, checkpoint },
      { outcome: { kind: 'released', reason: '', fall_back_to: checkpoint.id } },
    ] as const)
      await expect(other.link.finish({ task, facts: FACTS, ...report })).rejects.toThrow(MessageRefused);

    await leader.worker.finish(first, { checkpoint });
    expect((await other.worker.beat()).verdicts).toEqual(['finished']);
    await rig.admin.untilJob(job_id, 'COMPLETED');
    expect(await other.link.meet({ task })).toEqual({ status: 'fenced' });
  });

  it("ends an attempt that one of two members declines, and adopts the next on rank 1's ticket", async () => {
    const [leader, other] = await (await startPair())();
    const { job_id } = leader.assignment;
    await other.link.decline({ pass: other.worker.pass, assignment: other.assignment });
    for (const { worker } of [leader, other]) await worker.take(job_id, 2);
    await rig.loseRedis();
    for (const { worker } of [other, leader]) expect((await worker.beat()).verdicts).toEqual(['run']);
    expect((await rig.admin.job(job_id)).attempts).toMatchObject([
      { outcome: 'drained', reason: `node 1 (${other.worker.id}) handed it off` },
      { outcome: null, members: [{ worker_id: leader.worker.id }, { worker_id: other.worker.id }] },
    ]);
  });

  it('gives the id to the later process, and takes a closed connection for a lost worker', async () => {
    const earlier = await startWorker();
    const later = await startWorker({}, earlier.id, 50);
    expect(await earlier.link.heartbeat(earlier.heartbeatWith([]))).toEqual({ status: 'replaced' });
    earlier.hangUp();
    const running = rig.run(later);
    // One beat at a time, since one that is overtaken is refused.
    await until(async () => (await later.beat()) && later.tasks.size > 0, 'the later process to take a job');
    const task = await running;
    await expect(earlier.beat([{ ...task, facts: FACTS }])).rejects.toThrow(SignatureRefused);

    later.hangUp();
    await rig.redis.zadd('baton:deadlines:heartbeat', 0, later.id);
    await until(() => rig.redis.hget(`baton:worker:${later.id}`, 'closed_at'), 'the hang-up to be noticed');
    const { attempts } = await rig.admin.untilJob(task.job_id, 'QUEUED');
    expect(attempts).toMatchObject([{ outcome: 'lost', reason: 'its worker disconnected' }]);
  });
});

it.each([
  ['text', 'not JSON', 400, 'bad_message'],
  ['null', 'null', 400, 'bad_message'],
  ['a later format', '{"format":2,"worker_id":"a"}', 400, 'bad_message'],
  [
    'deep nesting',
    `{"format":1,"worker_id":${'['.repeat(100_000)}${']'.repeat(100_000)}}`,
    400,
    'bad_message',
  ],
  ['too much', ' '.repeat(2 * MIB), 413, 'too_large'],
])('the API refuses %s as a message', async (_, body, status, code) => {
  const response = await rig.admin.fetch('/agent/hello', { method: 'POST', body });
  expect([response.status, (await response.json()).error.code]).toEqual([status, code]);
});
