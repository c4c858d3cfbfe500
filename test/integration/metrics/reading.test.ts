import fc from 'fast-check';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { sweep } from '../../../functions/events/sweep.js';
import { hurried } from '../../../functions/job-metrics/pace.js';
import { readStep } from '../../../functions/job-metrics/read-step.js';
import { storeLogTail } from '../../../functions/state/records/log-segments.js';
import type { JobMetrics } from '../../../shared/contracts/metrics.js';
import { KIB } from '../../../shared/runtime/units.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted, putJson } from '../../../shared/storage/objects.js';
import { StoreAway } from '../../../shared/storage/store.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { checkpointNumbered, SimulatedWorker } from '../../support/simulated-worker.js';
import { startLog } from '../../support/written-log.js';

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig();
});
afterAll(() => rig.stop());
beforeEach(() => rig.reset());

async function runningJob(request = {}) {
  const id = await rig.submit(request);
  const worker = await new SimulatedWorker(rig.redis, id).join(rig.deps.wakeUps);
  await dispatch({}, rig.deps);
  const append = await startLog(rig.deps, worker);
  const [attempt] = worker.running.values();
  async function complete() {
    await storeLogTail(rig.deps, id);
    await worker.finish(attempt, { kind: 'completed' }, checkpointNumbered(attempt, 1));
    await result(attempt, rig.deps);
    worker.disconnect();
  }
  return { id, append, complete };
}

const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index);
const lines = (from: number, to: number) => range(from, to).map((step) => `step=${step} loss=${step + 0.5}`);
const points = (from: number, to: number) => range(from, to).map((step) => [step, step + 0.5]);

const metricsOf = async (id: string, query = {}, deps = rig.deps): Promise<JobMetrics> =>
  (await rig.call('GET /jobs/{id}/metrics', { id, query }, deps)).json;
const storedSeries = (id: string) => listSorted(rig.deps.store, layout.metricsOf(id));
const forgetInRedis = (id: string) => rig.redis.del(`baton:job:${id}:metrics`, `baton:job:${id}:readings`);

async function sweepNow(id: string) {
  await rig.redis.zadd('baton:unread-logs', 'XX', 0, id);
  expect((await rig.tickOnce()).due).toContain('metrics');
  await sweep({ task: 'metrics' }, rig.deps);
}

function withGet(get: typeof rig.deps.store.get) {
  return { ...rig.deps, store: Object.assign(Object.create(rig.deps.store), { get }) };
}

test('the sweep reads what a running job has printed, and then has nothing to do', async () => {
  const { id, append } = await runningJob();
  await append([...lines(1, 4), 'accuracy: nan']);
  expect(await rig.job(id)).toMatchObject({ metrics: {}, unread_lines: 4 });
  await sweepNow(id);
  expect(await rig.job(id)).toMatchObject({ metrics: { loss: 3.5, accuracy: null }, unread_lines: 0 });
  expect(await rig.redis.exists('baton:unread-logs')).toBe(0);
});

test('each line counts once, however readers race and whatever is stored or lost between them', async () => {
  const act = fc.constantFrom('read', 'race', 'store', 'forget', 'lose series', 'nothing');
  const stretches = fc.array(fc.tuple(fc.constantFrom(1, 3, 60), act), { minLength: 2, maxLength: 8 });
  // So many names that some stretches overflow what Redis keeps.
  const others = range(0, 30).map((name) => `other_metric_${name}=0.25`);
  const step = (id: string) => readStep(rig.deps, id, hurried, rig.deps.closing);
  await fc.assert(
    fc.asyncProperty(stretches, async (script) => {
      await rig.reset();
      const { id, append } = await runningJob();
      let next = 1;
      for (const [count, then] of script) {
        await append(lines(next, next + count).map((line) => [line, ...others].join(' ')));
        next += count;
        if (then === 'read') await step(id);
        if (then === 'race') await Promise.all([step(id), step(id), metricsOf(id)]);
        if (then === 'store') await storeLogTail(rig.deps, id);
        if (then === 'forget') await step(id).then(() => forgetInRedis(id));
        if (then === 'lose series')
          await rig.deps.store.delete((await storedSeries(id)).map(({ key }) => key));
      }
      const { metrics, details, unread_lines } = await metricsOf(id);
      expect([metrics.loss, details.loss?.repeated, unread_lines]).toEqual([points(1, next), [], 0]);
    }),
    { seed: 19, numRuns: 20 },
  );
});

test('of two readers that race, one counts, also where no step would show a repeat', async () => {
  const { id, append } = await runningJob();
  await append(['reward=10', 'reward=20']);
  await Promise.all([1, 2].map(() => readStep(rig.deps, id, hurried, rig.deps.closing)));
  expect((await metricsOf(id)).metrics.reward).toEqual([
    [1, 10],
    [2, 20],
  ]);
});

test('a flood leaves little in Redis and one small series in the store, with its spike, and a purge leaves nothing', async () => {
  const { id, append, complete } = await runningJob();
  for (let from = 1; from < 60_000; from += 20_000) {
    await append(lines(from, from + 20_000).map((line) => line.replace('=30000.5', '=1e9')));
    await sweepNow(id);
  }
  await append(lines(60_001, 60_100));
  await complete();
  const { loss = [] } = (await metricsOf(id)).metrics;
  expect(loss.length).toBeLessThanOrEqual(2000);
  expect([loss[0], loss.at(-1)]).toEqual([...points(1, 2), ...points(60_099, 60_100)]);
  expect(loss).toContainEqual([30_000, 1e9]);
  expect((await storedSeries(id)).map(({ size }) => size < 128 * KIB)).toEqual([true]);
  expect(await rig.redis.strlen(`baton:job:${id}:readings`)).toBe(0);

  await sweep({ task: 'graph' }, rig.deps);
  expect((await rig.call('POST /jobs/{id}/purge', { id })).status).toBeLessThan(300);
  await sweep({ task: 'clean-up' }, rig.deps);
  expect([await storedSeries(id), await rig.redis.keys(`baton:job:${id}*`)]).toEqual([[], []]);
});

test('readings that waited in Redis go to the store once the job has ended', async () => {
  const { id, append, complete } = await runningJob();
  await append(lines(1, 100));
  await sweepNow(id);
  expect(await storedSeries(id)).toEqual([]);
  await complete();
  await sweepNow(id);
  expect(await storedSeries(id)).toHaveLength(1);
  expect(await rig.redis.exists(`baton:job:${id}:readings`, 'baton:unread-logs')).toBe(0);
  expect((await metricsOf(id)).metrics.loss).toEqual(points(1, 100));
});

test('after a loss of Redis the metrics come from the stored series, and no line is read again', async () => {
  const { id, append, complete } = await runningJob();
  await append(lines(1, 300));
  await complete();
  await metricsOf(id);
  await rig.redis.flushall();
  await rig.recover();
  const fetched: string[] = [];
  const watched = withGet((key, options) => {
    fetched.push(key);
    return rig.deps.store.get(key, options);
  });
  expect((await metricsOf(id, {}, watched)).metrics.loss).toEqual(points(1, 300));
  expect(new Set(fetched)).toEqual(new Set([layout.metrics(id, 299)]));
  expect((await rig.job(id)).metrics).toEqual({ loss: 299.5 });
});

test('a damaged series is made again, and one of a later Baton is left alone', async () => {
  const { id, append, complete } = await runningJob();
  await append(lines(1, 300));
  await complete();
  await metricsOf(id);
  await rig.deps.store.put(layout.metrics(id, 299), Buffer.from('{"format": 1, "rea'));
  expect((await metricsOf(id)).metrics.loss).toEqual(points(1, 300));
  await putJson(rig.deps.store, layout.metrics(id, 299), { format: 2 });
  await expect(metricsOf(id)).rejects.toThrow(/has format 2.*Upgrade Baton/);
});

test('an ended job that was never read is shown though the store is away, and is left to the sweep', async () => {
  const { id, append, complete } = await runningJob();
  await append(lines(1, 5));
  await complete();
  await rig.redis.del('baton:unread-logs');
  const away = withGet(() => Promise.reject(new StoreAway('The store does not answer')));
  expect((await rig.call('GET /jobs/{id}', { id }, away)).json).toMatchObject({
    metrics: {},
    unread_lines: 4,
  });
  expect(await metricsOf(id, { wait: 0 }, away)).toEqual({ metrics: {}, details: {}, unread_lines: 4 });
  await sweepNow(id);
  expect((await rig.call('GET /jobs/{id}', { id }, away)).json.metrics).toEqual({ loss: 4.5 });
});

test('a line that spans several pages is read once, and so are those after it', async () => {
  const { id, append } = await runningJob();
  await append([...lines(1, 3), `step=3 loss=3.5 ${'x'.repeat(300 * KIB)} loss=99`, ...lines(4, 6)]);
  expect((await metricsOf(id)).metrics.loss).toEqual(points(1, 6));
});

test("a group's series of one name are thinned, follow a running job, and leave out jobs without it", async () => {
  const long = await runningJob({ group: 'sweep' });
  await long.append(lines(1, 900));
  await long.complete();
  const other = await runningJob({ group: 'sweep' });
  await other.append(['reward=3']);
  await other.complete();
  const live = await runningJob({ group: 'sweep' });
  const ask = async (name: string) =>
    (await rig.call('GET /groups/{name}/metrics', { id: 'sweep', query: { name, points: 20 } })).json.runs;
  for (const end of [3, 5]) {
    await live.append(lines(end - 2, end));
    await sweepNow(live.id);
    const [first, ...rest] = await ask('loss');
    expect(rest).toEqual([{ job_id: live.id, axis: 'step', points: points(1, end) }]);
    expect([first.job_id, first.points.at(-1)]).toEqual([long.id, [899, 899.5]]);
    expect(first.points.length).toBeLessThanOrEqual(20);
  }
  expect(await ask('constructor')).toEqual([]);
});
