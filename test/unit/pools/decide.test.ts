import assert from 'node:assert/strict';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decide } from '../../../functions/pools/decide.js';
import { explainPools, problemOf } from '../../../functions/pools/status.js';
import { poolWith, STEP_MS, World } from './world.js';

const RUNS = Number(process.env.POOL_RUNS ?? 40);
const pools = fc
  .array(fc.record({ gpus: fc.constantFrom(0, 1, 2), min: fc.nat(1), extra: fc.nat(3) }), {
    minLength: 1,
    maxLength: 3,
  })
  .map((all) => all.map(({ gpus, min, extra }, n) => poolWith(`p${n}`, { gpus, min, max: min + extra })));
const job = fc
  .record({
    gpus: fc.constantFrom(0, 1, 1, 2),
    size: fc.constantFrom([1, 1], [1, 1], [1, 1], [2, 2], [1, 3], [3, 3]),
    steps: fc.integer({ min: 1, max: 20 }),
  })
  .map(
    ({ size: [min_nodes, nodes], ...rest }) =>
      (world) =>
        world.submit({ ...rest, min_nodes, nodes }),
  );
const wait = fc.integer({ min: 1, max: 15 }).map((steps) => (world) => world.run(steps));
const fault = fc.oneof(
  fc
    .constantFrom('fails', 'fails_late', 'never_joins', 20, 30)
    .map((fate) => (world) => world.fates.push(fate)),
  fc.boolean().map((takeEffect) => (world) => {
    world.run(1);
    world.crash(takeEffect);
  }),
  fc.tuple(fc.nat(9), fc.boolean()).map(([n, lingers]) => (world) => {
    const ids = [...world.cloud.keys()];
    if (ids.length > 0) world.kill(ids[n % ids.length], lingers);
  }),
  fc
    .record({ list: fc.boolean(), stop: fc.boolean() })
    .map((failing) => (world) => Object.assign(world, { failing })),
  fc.constant((world) => world.loseRedis()),
);
const historyOf = (...events) => fc.array(fc.oneof(...events), { minLength: 10, maxLength: 30 });

/** Lets the faults end and the jobs finish, and checks where that leaves the pools. */
function settle(world: World) {
  Object.assign(world, { fates: [], failing: { list: false, stop: false } });
  const couldRun = ({ needs }) =>
    world.pools.some(({ offers, max }) => offers.gpus >= needs.gpus && max >= needs.min_nodes);
  for (let rounds = 0; world.waiting.some(couldRun); rounds++) {
    assert(rounds < 100, 'a job that a pool could run still waits');
    world.run(10);
  }
  // The longest back-off, and then a join and an idle time.
  world.run(120);
  const commands = world.started.length + world.stopped.length;
  world.run(30);
  assert.equal(world.started.length + world.stopped.length, commands, 'it does not come to rest');
  assert(!world.waiting.some(couldRun));
  for (const { name, min } of world.pools)
    assert.equal(world.machinesOf(name).length, min, `${name} is not at its min`);
  assert.deepEqual(
    world.state.machines.map(({ worker_id }) => worker_id).sort(),
    [...world.cloud.keys()].sort(),
  );
  assert.equal(world.stored.size, world.cloud.size);
}

describe('over simulated time', () => {
  test('through any faults, pools stay within max, stop no busy machine, meet demand and return to min', () => {
    const property = fc.property(
      pools,
      historyOf(job, job, wait, wait, fault, fault),
      (definitions, history) => {
        const world = new World(definitions);
        for (const event of history) event(world);
        settle(world);
      },
    );
    fc.assert(property, { seed: 18, numRuns: RUNS });
  });

  test('without faults they do not flap: no more launches than nodes asked for, and none beside an idle machine', () => {
    const property = fc.property(pools, historyOf(job, wait), (definitions, history) => {
      const world = new World(definitions);
      const run = world.run.bind(world);
      world.run = (steps) => {
        for (let step = 0; step < steps; step++) {
          run(1);
          for (const { pool } of world.started.filter(({ at }) => at === world.now))
            assert(
              !world.state.machines.some(
                (each) => each.pool === pool && each.ready_at && each.idle_since && !each.retired_at,
              ),
            );
        }
      };
      for (const event of history) event(world);
      settle(world);
      const asked = world.done.reduce((sum, { needs }) => sum + needs.nodes, 0);
      assert(world.started.length <= asked + definitions.reduce((sum, { min }) => sum + min, 0));
    });
    fc.assert(property, { seed: 19, numRuns: RUNS });
  });
});

const launchesOf = (world: World) => world.started.map(({ pool }) => pool);

test("the lab's machines go first, then the first pool that fits, counting machines that are still starting", () => {
  const world = new World([
    poolWith('cpu', { gpus: 0 }),
    poolWith('a', { max: 2, fate: 20 }),
    poolWith('b', { gpus: 2, fate: 20 }),
  ]);
  world.addDesktop(1);
  for (let n = 0; n < 6; n++) world.submit({ steps: 100 });
  world.run(15);
  expect(launchesOf(world)).toEqual(['a', 'a', 'b', 'b']);
  expect(world.state.pools.map(({ wanted }) => wanted)).toEqual([0, 2, 2]);
});

test("a job goes to a desktop rather than to a pool's idle machine", () => {
  const world = new World([poolWith('a', { min: 1 })]);
  world.run(5);
  world.addDesktop(2);
  const job = world.submit();
  world.run(1);
  expect(job.on).toEqual([expect.stringMatching(/^desktop/)]);
});

test('a user at a limit starts no machine', () => {
  const world = new World([poolWith('a')]);
  world.shares.set('a', { max_gpus: 2 });
  for (let n = 0; n < 4; n++) world.submit({ steps: 10 });
  world.run(40);
  expect([world.done.length, world.started.length]).toEqual([4, 2]);
});

test('a job on several nodes gets them from one pool, which keeps the first while the last is slow to come', () => {
  const world = new World([poolWith('small', { max: 2 }), poolWith('large', { joinTimeoutMs: 1e9 })]);
  world.addDesktop(1);
  world.fates = [1, 1, 100];
  world.submit({ nodes: 3 });
  world.run(105);
  expect([launchesOf(world), world.done.length]).toEqual([['large', 'large', 'large'], 1]);
});

test.each([
  [8, 3],
  [22, 2],
])(
  'an elastic job waits a minute for machines that are coming: the last after %i steps gives it %i',
  (last, nodes) => {
    const world = new World([poolWith('a')]);
    world.fates = [1, 3, last];
    const job = world.submit({ nodes: 3, min_nodes: 1 });
    world.run(25);
    expect(job.on).toHaveLength(nodes);
  },
);

test('a failing pool backs off for longer each time, and the next takes the jobs', () => {
  const world = new World([poolWith('a', { fate: 'fails' }), poolWith('b', { max: 1 })]);
  const first = world.submit({ steps: 1000 });
  for (let n = 0; n < 3; n++) world.submit();
  world.run(300);
  const tries = world.started.filter(({ pool }) => pool === 'a').map(({ at }) => at);
  const pauses = tries.slice(4).map((at, n) => (at - tries[n + 3]) / 1000 - STEP_MS / 1000);
  expect(pauses).toEqual([5, 10, 20, 40, 80, 160, 300, 300, 300]);
  expect(first.on).toEqual([expect.stringMatching(/^b-/)]);
});

test('once start works again, a pool does not wait for that machine to join before it starts the rest', () => {
  const world = new World([poolWith('a', { fate: 20 })]);
  world.fates = ['fails', 'fails', 'fails'];
  for (let n = 0; n < 3; n++) world.submit();
  world.run(6);
  expect([world.cloud.size, world.state.pools[0].failure]).toEqual([3, undefined]);
});

test('a machine that falls short of its offer is not launched again and again', () => {
  const world = new World([poolWith('a', { reallyHas: { gpus: 0 } })]);
  const { needs } = world.submit();
  world.run(200);
  expect([world.started.length, world.cloud.size]).toEqual([1, 0]);
  expect(explainPools(needs, world.state).words).toEqual([
    'the pool a starts none for it, since its last machine did not meet the need for 1 GPU',
  ]);
  expect(problemOf(world.state.pools[0], [])).toBe('it offers 1 GPU, which its last machine did not have');
});

test('a silent machine that still exists is stopped only after lost_seconds, and one that is gone at once', () => {
  const world = new World([poolWith('a', { min: 2 })]);
  world.run(5);
  const [lingering, gone] = world.cloud.keys();
  world.kill(lingering, true);
  world.kill(gone);
  const killedAt = world.now;
  world.run(30);
  expect(world.stopped.map(({ id, at }) => [id, (at - killedAt) / 1000])).toEqual([
    [gone, 10],
    [lingering, 95],
  ]);
});

test('a head that is cut off from its cloud gives up no machine, however long that lasts', () => {
  const world = new World([poolWith('a', { min: 1, max: 1 })]);
  world.run(5);
  const [worker] = world.workers.values();
  world.failing.list = true;
  world.workers.clear();
  world.run(100);
  world.failing.list = false;
  world.run(10);
  world.workers.set(worker.worker_id, worker);
  world.run(50);
  expect([world.started.length, world.stopped.length]).toEqual([1, 0]);
});

test('decide changes nothing that it is given, and gives the same again', () => {
  const world = new World([poolWith('a', { min: 2 })]);
  world.run(5);
  const facts = {
    ...{ now: world.now + 1e6, heardSince: 0, listEveryMs: 1, workers: world.workers, signedOff: new Set() },
    ...{
      tended: [],
      queues: [],
      sharing: { shares: new Map(), isFair: true },
      areApart: () => false,
      nextId: () => 'next',
    },
  };
  const given = [[poolWith('a', { min: 3 })], world.state, facts] as const;
  const before = JSON.stringify([given, [...world.workers]]);
  expect(decide(...given)).toEqual(decide(...given));
  expect(decide(...given).start).toHaveLength(1);
  expect(JSON.stringify([given, [...world.workers]])).toBe(before);
});
