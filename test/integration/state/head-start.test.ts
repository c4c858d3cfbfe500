import { cpSync, readdirSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { openHeadStart } from '../../../functions/state/rebuild/open-head-start.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import { Deferred } from '../../../shared/runtime/waiting.js';
import { layout } from '../../../shared/storage/layout.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { SimulatedWorker } from '../../support/simulated-worker.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';

let rig: HandlerRig;
let worker: SimulatedWorker;
beforeAll(async () => {
  rig = await startHandlerRig({ BATON_CONNECT_TIMEOUT_SECONDS: '60' });
});
beforeEach(async () => {
  worker?.disconnect();
  await rig.reset();
  worker = await new SimulatedWorker(rig.redis, randomToken()).join(rig.deps.wakeUps);
});
afterAll(() => rig?.stop());

const ledger = (field: string) => rig.redis.hget('baton:ledger', field);
const untilHeadStart = () => until(() => ledger('head_start'), 'the head start');

async function startNext() {
  await dispatch({}, rig.deps);
  return (await worker.takeAssignments())[0];
}

async function runNext() {
  const attempt = await startNext();
  await worker.finish(attempt, { kind: 'completed', result: '7' });
  await result(attempt, rig.deps);
  await worker.beat();
}

/** Each returns a function that takes the files of a stopped Redis back to now. */
const LOSSES = {
  'the tail of its log'() {
    const folder = join(rig.server.folder, 'appendonlydir');
    const log = join(folder, readdirSync(folder).find((name) => name.endsWith('.incr.aof')) ?? '');
    const { size } = statSync(log);
    return () => truncateSync(log, size);
  },
  'all since a copy'() {
    const copy = tempFolder();
    cpSync(rig.server.folder, copy, { recursive: true });
    return () => {
      rmSync(rig.server.folder, { recursive: true });
      cpSync(copy, rig.server.folder, { recursive: true });
    };
  },
};

/** The rebuild's listing of all records lasts until the returned function is called. */
async function restartRedis(lose = () => {}) {
  await rig.server.kill();
  lose();
  await rig.server.restart();
  await until(
    async () => (await rig.redis.pubsub('NUMSUB', `baton:worker:${worker.id}`))[1],
    'the worker to connect',
  );
  const { store } = rig.deps;
  const mayList = new Deferred<void>();
  async function* list(prefix: string) {
    if (prefix === layout.records) await mayList.promise;
    yield* store.list(prefix);
  }
  const rebuilding = rig.recover({ ...rig.deps, store: Object.assign(Object.create(store), { list }) });
  return () => {
    mayList.resolve();
    return rebuilding;
  };
}

test('after a plain restart, jobs end, start and are submitted before the records have been listed', async () => {
  const [running, queued] = await rig.submitBatch([{}, {}]);
  const attempt = await startNext();
  const finishListing = await restartRedis();
  await worker.beat();
  await untilHeadStart();

  await until(async () => (await worker.beat()).verdicts[attempt.fence] === 'run', 'a verdict');
  await worker.finish(attempt, { kind: 'completed', result: '7' });
  await result(attempt, rig.deps);
  await worker.beat();
  const ids = [running, queued, await rig.submit()];
  for (const _ of [1, 2]) await runNext();
  const completed = ids.map(() => ({ state: 'COMPLETED', epoch: 1 }));
  expect(await Promise.all(ids.map(rig.job))).toMatchObject(completed);
  expect(await ledger('phase')).toBe('loading');

  expect(await finishListing()).toEqual({ restored: 0 });
  expect(await Promise.all(ids.map(rig.job))).toMatchObject(completed);
  expect(await rig.redis.exists('baton:checked', 'baton:to-check')).toBe(0);
});

const cancel = (id: string) => rig.call('DELETE /jobs/{id}', { id });
const purge = (id: string) => cancel(id).then(() => rig.call('POST /jobs/{id}/purge', { id }));

test.each([
  ['finished', 'the tail of its log', runNext, { state: 'COMPLETED', epoch: 1 }],
  ['cancelled', 'all since a copy', cancel, { state: 'CANCELLED', attempts: [] }],
  ['purged', 'the tail of its log', purge, { code: 'job_not_found' }],
])('a job that was %s does not run again when Redis has lost %s', async (_, loss, end, ended) => {
  const id = await rig.submit();
  const lose = LOSSES[loss]();
  await end(id);
  const finishListing = await restartRedis(lose);
  expect(await rig.redis.hget(`baton:job:${id}`, 'state')).toBe('QUEUED');
  await untilHeadStart();

  const dispatching = dispatch({}, rig.deps);
  await until(async () => !(await ledger('head_start')), 'the head start to end');
  expect(await finishListing()).toEqual({ restored: 1 });
  expect(await dispatching).toEqual({ dispatched: 0 });
  expect(await rig.job(id)).toMatchObject(ended);
});

test('a job does not start if Redis has lost the retry of its dependency', async () => {
  const [dependency, dependent] = await rig.submitBatch([
    { gpus: 1 },
    { depends_on: [0], depends_on_mode: 'ended' },
  ]);
  await cancel(dependency);
  const lose = LOSSES['all since a copy']();
  await rig.call('POST /jobs/{id}/retry', { id: dependency });
  const finishListing = await restartRedis(lose);
  await untilHeadStart();

  const reading = rig.job(dependent);
  await until(async () => !(await ledger('head_start')), 'the head start to end');
  await Promise.all([finishListing(), reading]);
  expect(await dispatch({}, rig.deps)).toEqual({ dispatched: 0 });
});

test('a job that the first release queued does not run when Redis has lost its cancel', async () => {
  const caller = { role: 'user', name: 'ann', tokenId: null } as const;
  const id = (await rig.call('POST /jobs', { body: { training_script: 'pass' }, caller })).json.job_id;
  const [[needsId, needs]] = Object.entries(await rig.redis.hgetall('baton:needs'));
  await rig.redis.hset('baton:needs', needsId, JSON.stringify({ ...JSON.parse(needs), owner: undefined }));
  const lose = LOSSES['all since a copy']();
  await cancel(id);
  const finishListing = await restartRedis(lose);
  await untilHeadStart();

  const [dispatching, reading] = [dispatch({}, rig.deps), rig.job(id)];
  await until(async () => !(await ledger('head_start')), 'the head start to end');
  expect(await finishListing()).toEqual({ restored: 1 });
  expect(await dispatching).toEqual({ dispatched: 0 });
  expect(await reading).toMatchObject({ state: 'CANCELLED' });
});

test('a running attempt that Redis has lost, and that no record tells of, rules out a head start', async () => {
  const id = await rig.submit();
  const lose = LOSSES['the tail of its log']();
  const attempt = await startNext();
  const finishListing = await restartRedis(lose);
  await worker.beat();
  const generation = await until(
    async () => (await ledger('phase')) === 'loading' && ledger('generation'),
    'a leader',
  );
  expect(await openHeadStart(rig.redis, { generation })).toEqual({ status: 'refused' });

  const rebuilding = finishListing();
  await until(async () => (await worker.beat()).verdicts[attempt.fence] === 'run', 'the adoption');
  await rebuilding;
  expect(await rig.job(id)).toMatchObject({ state: 'RUNNING', attempts: [{ epoch: 1 }] });
});

test('an empty Redis gets no head start', async () => {
  const id = await rig.submit();
  const finishListing = await restartRedis(() => rmSync(rig.server.folder, { recursive: true }));
  const generation = await until(() => ledger('generation'), 'a leader');
  expect(await openHeadStart(rig.redis, { generation })).toEqual({ status: 'refused' });
  await finishListing();
  expect(await rig.job(id)).toMatchObject({ state: 'QUEUED' });
});
