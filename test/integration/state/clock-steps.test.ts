import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { ClockWatch } from '../../../functions/host/clock-watch.js';
import { forgetDeparted } from '../../../functions/state/fleet/forget-departed.js';
import { leaveFleet } from '../../../functions/state/fleet/leave-fleet.js';
import { newIncarnation } from '../../../functions/state/fleet/new-incarnation.js';
import { readJob } from '../../../functions/state/jobs/read-jobs.js';
import { recordSnapshot } from '../../../functions/state/records/job-records.js';
import { takeDue } from '../../../functions/state/upkeep/take-due.js';
import { tick } from '../../../functions/state/upkeep/tick.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import { expireUploads } from '../../../functions/sweeps/upload-expiry.js';
import { QueueEvents } from '../../../shared/queues/events.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { SimulatedWorker } from '../../support/simulated-worker.js';

const HOUR = 3600;
const LEASE = 60;

let rig: HandlerRig;
let watches: ClockWatch[];
/** What the scripts' clock is off by, and what they and this process have skipped together. In seconds. */
let [stepped, skipped] = [0, 0];
let workers: SimulatedWorker[];

beforeAll(async () => {
  rig = await startHandlerRig({ BATON_LEASE_SECONDS: `${LEASE}`, BATON_MIN_LEASE_SECONDS: `${LEASE}` });
  const evaluate = rig.redis.eval.bind(rig.redis);
  const shifted = () => `{ call('TIME')[1] + ${stepped + skipped}, call('TIME')[2] }`;
  Object.assign(rig.redis, {
    evalsha: () => Promise.reject(new Error('NOSCRIPT')),
    eval: (source: string, ...rest: [number]) => evaluate(source.replace("call('TIME')", shifted()), ...rest),
  });
});
afterAll(() => rig.stop());

beforeEach(async () => {
  [stepped, skipped, workers] = [0, 0, []];
  const steadyNow = performance.now.bind(performance);
  vi.spyOn(performance, 'now').mockImplementation(() => steadyNow() + skipped * 1000);
  await rig.reset();
  watches = [new ClockWatch(rig.deps), new ClockWatch(rig.deps)];
  await tickAll();
});
afterEach(() => {
  for (const worker of workers) worker.disconnect();
  vi.restoreAllMocks();
});

/** Two control planes, whose ticks both come before either has adjusted anything. */
function tickAll() {
  return Promise.all(
    watches.map(async (watch) => {
      const askedAt = performance.now();
      const { clock } = await tick(rig.redis, rig.deps.settings, { api: true, handlers: true });
      await watch.observe(clock, askedAt);
    }),
  );
}

async function letPass(seconds: number, alive: SimulatedWorker[]) {
  for (let left = seconds; left > 0; left -= 10) {
    skipped += 10;
    const now = Date.now() + (stepped + skipped) * 1000;
    // As if the control planes had ticked all along.
    await rig.redis.hset('baton:ledger', { tick_at: now, api_tick_at: now });
    await tickAll();
    for (const worker of alive) await worker.beat();
    await recoverStale(rig.deps);
    await expireUploads(rig.deps);
  }
}

async function startRunning(id: string, request = {}) {
  const worker = await new SimulatedWorker(rig.redis, id, undefined, 10_000).join(rig.deps.wakeUps);
  workers.push(worker);
  const job = await rig.submit(request);
  await dispatch({}, rig.deps);
  await worker.takeAssignments();
  await worker.beat();
  return { worker, job, stateOfJob: async () => (await rig.job(job)).state };
}

test.for([
  { step: -HOUR, restarts: false },
  { step: -HOUR, restarts: true },
  { step: HOUR, restarts: false },
])(
  'after a step of $step s, only what is really overdue ends (new control plane: $restarts)',
  async (when) => {
    const [dead, live] = [await startRunning('dead'), await startRunning('live')];
    const limited = await startRunning('limited', { attempt_timeout_seconds: 3 * LEASE });
    const states = () => Promise.all([dead, live, limited].map((each) => each.stateOfJob()));
    const alive = [live.worker, limited.worker];
    await rig.redis.hset('baton:ledger', 'resumed_at', Date.now());

    stepped = when.step;
    if (when.restarts) watches = [new ClockWatch(rig.deps)];
    // The repeatable sweep can come before the tick.
    await recoverStale(rig.deps);
    await tickAll();
    await letPass(LEASE / 2, alive);
    expect(await states()).toEqual(['RUNNING', 'RUNNING', 'RUNNING']);
    await letPass(LEASE, alive);
    expect(await states()).toEqual(['QUEUED', 'RUNNING', 'RUNNING']);
    await letPass(2 * LEASE, alive);
    expect(await states()).toEqual(['QUEUED', 'RUNNING', 'FAILED']);
  },
);

test('a step back holds up no clean-up, and an upload keeps its time', async () => {
  const [cancelled, uploading] = [await rig.submit(), await rig.submit({ dataset_type: 'object_store' })];
  await rig.call('DELETE /jobs/{id}', { id: cancelled });
  stepped = -24 * HOUR;
  await tickAll();
  expect((await takeDue(rig.redis, 'clean-ups', 1000)).job_ids).toEqual([cancelled]);
  await letPass(10, []);
  expect(await rig.job(uploading)).toMatchObject({ state: 'QUEUED' });
  await letPass(rig.deps.settings.uploadTimeoutMs / 1000, []);
  expect(await rig.job(uploading)).toMatchObject({ error_code: 'dataset_upload_timeout' });
});

test('a step back holds up no bundle', async () => {
  await rig.submitBatch(Array.from({ length: 40 }, () => ({})));
  stepped = -24 * HOUR;
  await tickAll();
  expect((await rig.tickOnce()).due).toContain('bundles');
});

test("a failover to a server with another clock does not hide a job's end that Redis has lost", async () => {
  const { job, stateOfJob } = await startRunning('limited', { attempt_timeout_seconds: 3 * LEASE });
  const known = await readJob(rig.redis, job);
  await recordSnapshot(rig.deps, {
    ...known,
    state: 'CANCELLED',
    hold: 'closing',
    revision: known.revision + 1,
  });
  await rig.redis.hset('baton:ledger', 'run_id', 'another');
  stepped = HOUR;
  await tickAll();
  expect(await rig.recover()).toEqual({ restored: 1 });
  expect(await stateOfJob()).toBe('CANCELLED');
});

test('a worker that restarts after a step back gets its id', async () => {
  const { worker } = await startRunning('restarting');
  stepped = -HOUR;
  const { incarnation } = await newIncarnation(rig.redis, worker.id);
  expect(BigInt(incarnation)).toBeGreaterThan(BigInt(worker.incarnation));

  // One of the first release goes by the bare clock, so its last process must be forgotten.
  await leaveFleet(rig.redis, { worker_id: worker.id, incarnation: worker.incarnation });
  expect(await forgetDeparted(rig.redis)).toEqual([worker.id]);
});

test("the repeatable sweeps follow a step back of the control plane's own clock", async ({
  onTestFinished,
}) => {
  const plain = await startHandlerRig();
  onTestFinished(plain.stop);
  const events = new QueueEvents(plain.redis, plain.deps.log);
  await events.scheduleSweeps(30_000);
  const realNow = Date.now;
  vi.spyOn(Date, 'now').mockImplementation(() => realNow() - HOUR * 1000);
  await events.scheduleSweeps(30_000);
  const schedulers = await events.queue('sweep').getJobSchedulers();
  expect(schedulers.map(({ next = Infinity }) => next <= Date.now() + 30_000)).toEqual([true, true, true]);
});
