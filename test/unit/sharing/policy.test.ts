import assert from 'node:assert/strict';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { areBorrowers, guaranteeOf, Lab, machine, play, settle, subsetsOf, sum } from './lab.js';

const USERS = ['a', 'b', 'c'];
const user = fc.constantFrom(...USERS);
const machines = fc.array(
  fc
    .tuple(fc.constantFrom(0, 1, 2, 4, 4), fc.constantFrom(true, true, true, false), fc.nat(1))
    .map(([gpus, isCurrent, spare]) =>
      machine(gpus, { ram_gb: 4, slots: Math.max(1, gpus) + spare, ...(!isCurrent && { abilities: [] }) }),
    ),
  { minLength: 1, maxLength: 3 },
);
const limits = fc.dictionary(
  user,
  fc.record(
    { guaranteed_gpus: fc.nat(4), max_gpus: fc.nat(8), max_running: fc.nat(5) },
    { requiredKeys: [] },
  ),
  { minKeys: 2 },
);
const submission = fc.record({
  owner: user,
  gpus: fc.constantFrom(0, 1, 1, 1, 2, 4),
  priority: fc.constantFrom(0, 0, 0, 5),
  ram_gb: fc.constantFrom(0, 0, 1, 2),
});
const history = fc.array(fc.oneof({ arbitrary: submission, weight: 3 }, fc.nat(99)), {
  minLength: 10,
  maxLength: 30,
});

// What follows is worked out again here, so that the policy is not its own judge.

function hasRoom({ profile }, jobs) {
  return (
    jobs.length <= profile.slots &&
    sum(jobs, (job) => job.gpus) <= profile.gpus.length &&
    sum(jobs, (job) => job.needs.ram_gb) <= profile.ram_gb
  );
}

function mayRun(lab, job) {
  const { max_gpus = Infinity, max_running = Infinity } = lab.limits[job.owner] ?? {};
  const { gpus, jobs } = lab.useOf(job.owner);
  return jobs < max_running && gpus + job.gpus <= max_gpus;
}

const isOwed = (lab, job) =>
  job.gpus > 0 && mayRun(lab, job) && lab.useOf(job.owner).gpus + job.gpus <= guaranteeOf(lab, job.owner);

/** Every set of borrowers whose leaving would make room for the job. */
function waysToMakeRoom(lab, job) {
  return lab.workers
    .filter(({ profile }) => profile.abilities.length > 0)
    .flatMap((worker) =>
      subsetsOf(lab.on(worker).filter(({ owner }) => owner !== job.owner)).filter(
        (victims) =>
          areBorrowers(lab, victims) &&
          hasRoom(worker, [job, ...lab.on(worker).filter((each) => !victims.includes(each))]),
      ),
    );
}

describe('in any lab', () => {
  const check = (predicate, seed) =>
    fc.assert(fc.property(machines, limits, history, fc.constantFrom(0, Infinity), predicate), {
      seed,
      numRuns: 400,
    });

  test('no limit or machine is exceeded, and only borrowers on workers that can hand off are pre-empted', () => {
    let victimsSeen = 0;
    check((profiles, set, events, reserveAfterMs) => {
      const lab = new Lab(profiles, set, { reserveAfterMs });
      play(lab, events, ({ rooms }) => {
        for (const owner of USERS) {
          assert(lab.useOf(owner).gpus <= (set[owner]?.max_gpus ?? Infinity));
          assert(lab.useOf(owner).jobs <= (set[owner]?.max_running ?? Infinity));
        }
        for (const worker of lab.workers) {
          const gpus = lab.slotsOf(worker).flatMap((slot) => slot.gpus);
          assert(hasRoom(worker, lab.on(worker)) && new Set(gpus).size === gpus.length);
          assert(worker.profile.abilities.length > 0 || !lab.on(worker).some((job) => job.is_asked));
        }
        for (const { owner, victims } of rooms) {
          victimsSeen += victims.length;
          assert(guaranteeOf(lab, owner) > 0 && areBorrowers(lab, victims));
          assert(victims.every((victim) => victim.owner !== owner));
        }
      });
    }, 1);
    expect(victimsSeen).toBeGreaterThan(200);
  });

  test('pre-emption comes to an end, with every guarantee met that can be, and nothing idle beside a job that may run', () => {
    let handOffs = 0;
    check((profiles, set, events, reserveAfterMs) => {
      const lab = new Lab(profiles, set, { reserveAfterMs });
      play(lab, events);
      handOffs += settle(lab);
      // With reservations, room is left idle on purpose.
      if (reserveAfterMs === 0) return;
      for (const job of lab.waiting.filter((each) => mayRun(lab, each))) {
        assert(
          !lab.workers.some((worker) => hasRoom(worker, [job, ...lab.on(worker)])),
          `${job.job_id} fits`,
        );
        if (isOwed(lab, job)) assert.deepEqual(waysToMakeRoom(lab, job), []);
      }
    }, 2);
    expect(handOffs).toBeGreaterThan(20);
  });

  test('the fewest jobs are pre-empted, and of those the ones with the least unsaved work', () => {
    const unsaved = (jobs) => sum(jobs, (job) => job.unsaved_ms * Math.max(1, job.gpus));
    let compared = 0;
    check((profiles, set, events) => {
      const lab = new Lab(profiles, { ...set, owner: { guaranteed_gpus: 4 } });
      play(lab, events);
      settle(lab);
      lab.waiting.length = 0;
      const job = lab.submit('owner', 1 + (events.length % 4), { ram_gb: events.length % 3 });
      const [best] = waysToMakeRoom(lab, job).sort((a, b) => a.length - b.length || unsaved(a) - unsaved(b));
      const { started, rooms } = lab.dispatch();
      if (started.length > 0 || !best)
        return assert.deepEqual(
          rooms.flatMap(({ victims }) => victims),
          [],
        );
      compared++;
      assert.deepEqual([rooms[0].victims.length, unsaved(rooms[0].victims)], [best.length, unsaved(best)]);
    }, 3);
    expect(compared).toBeGreaterThan(50);
  });

  test('among equal priorities nobody starves, however large their job and however many others keep coming', () => {
    const sizes = fc.array(fc.constantFrom(1, 1, 2, 4), { minLength: 3, maxLength: 3 });
    const property = fc.property(
      fc.integer({ min: 1, max: 3 }),
      sizes,
      fc.constantFrom(2, 4),
      fc.constantFrom({}, { max_gpus: 4 }, { max_gpus: 5 }, { max_running: 1 }, { max_running: 2 }),
      fc.infiniteStream(fc.integer({ min: 1, max: 5 })),
      (nodes, usualSizes, size, a, lengths) => {
        const lab = new Lab(Array(nodes).fill(machine(4)), { a }, { reserveAfterMs: 1 });
        let watched: unknown;
        for (let step = 0; step < 150; step++) {
          for (const [n, owner] of USERS.entries())
            while (lab.waiting.filter((job) => job.owner === owner).length < 3)
              lab.submit(owner, usualSizes[n]);
          if (step === 20) watched = lab.submit('a', size);
          for (const job of lab.dispatch().started) job.endsAt = step + lengths.next().value;
          if (lab.running.includes(watched)) return true;
          lab.passTime();
          for (const job of lab.running.filter(({ endsAt }) => endsAt <= step)) lab.end(job);
        }
        return false;
      },
    );
    fc.assert(property, { seed: 4, numRuns: 200 });
  });
});

describe('the order', () => {
  function orderOfStarts(lab) {
    const order = [];
    while (lab.waiting.length > 0) {
      order.push(...lab.dispatch().started.map((job) => job.job_id));
      lab.passTime();
      for (const job of [...lab.running]) lab.end(job);
    }
    return order.join(' ');
  }

  test.each([
    [true, 'c5 a0 b3 a1 b4 a2'],
    [false, 'c5 a0 a1 a2 b3 b4'],
  ])('with fair share %s', (isFair, expected) => {
    const lab = new Lab([machine(1)], {}, { isFair });
    for (const owner of 'aaabb') lab.submit(owner);
    lab.submit('c', 1, { priority: 1 });
    expect(orderOfStarts(lab)).toBe(expected);
  });

  test('a guarantee outranks priority, up to its size', () => {
    const lab = new Lab([machine(2)], { a: { guaranteed_gpus: 1 } });
    for (const owner of 'bbaa') lab.submit(owner, 1, { priority: owner === 'b' ? 9 : 0 });
    expect(orderOfStarts(lab)).toBe('a2 b0 a3 b1');
  });

  test('a reservation stands when another user comes to have used less', () => {
    const lab = new Lab([machine(2)], {}, { reserveAfterMs: 0 });
    const small = lab.submit('b');
    lab.dispatch();
    const large = lab.submit('a', 2);
    lab.dispatch();
    lab.recentMs.a = 1e9;
    lab.submit('b');
    expect(lab.dispatch().started).toEqual([]);
    lab.end(small);
    expect(lab.dispatch().started).toEqual([large]);
  });

  test('users who have used nothing split what is free', () => {
    const lab = new Lab([machine(4)]);
    for (const owner of 'aaaabbbb') lab.submit(owner);
    expect(lab.dispatch().started.map((job) => job.job_id)).toEqual(['a0', 'b4', 'a1', 'b5']);
  });
});

describe('a borrower', () => {
  test('that never saves in time gets twice as long after each pre-emption', () => {
    const lab = new Lab([machine(1)], { owner: { guaranteed_gpus: 1 } });
    const borrower = lab.submit('b');
    const minutesRun = [0, 1, 2, 3].map(() => {
      lab.dispatch();
      lab.submit('owner');
      for (lab.dispatch(); !borrower.is_asked; lab.dispatch()) lab.passTime();
      lab.handOff(borrower, { saved: false });
      lab.end(lab.dispatch().started[0]);
      return borrower.ran_ms / 60_000;
    });
    expect(minutesRun).toEqual([0, 2, 4, 8]);
  });

  test('does not take a GPU that is freed for a larger job, while another has yet to be', () => {
    const lab = new Lab([machine(2)], { owner: { guaranteed_gpus: 2 } });
    const [first, second] = [lab.submit('b'), lab.submit('b')];
    lab.dispatch();
    const large = lab.submit('owner', 2);
    lab.dispatch();
    lab.handOff(first);
    expect(lab.dispatch().started).toEqual([]);
    lab.handOff(second);
    expect(lab.dispatch().started).toEqual([large]);
  });

  test('is chosen among 256 on one worker', () => {
    const lab = new Lab([machine(1, { slots: 256, ram_gb: 256 })], { owner: { guaranteed_gpus: 1 } });
    for (let n = 0; n < 256; n++) lab.submit('b', 0, { ram_gb: n % 2 });
    lab.dispatch();
    lab.submit('owner', 1, { ram_gb: 138 });
    expect(lab.dispatch().rooms[0].victims.map((job) => job.needs.ram_gb)).toEqual(Array(10).fill(1));
  });
});
