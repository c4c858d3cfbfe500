import assert from 'node:assert/strict';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { apartBy, largestTeamIn } from '../../../functions/scheduling/teams.js';
import { areBorrowers, guaranteeOf, Lab, machine, play, settle, subsetsOf, sum } from './lab.js';

const USERS = ['a', 'b', 'c'];
const node = (gpus = 1, changes = {}) => machine(gpus, { address: '10.0.0.1', ...changes });
const nodes = (count: number, gpus = 1) => Array(count).fill(node(gpus));
const guest = (joined_with: string) => ({ guest: true, joined_with });

const ODD = [guest('one'), guest('one'), guest('two'), { address: 'fd00::1' }, { address: undefined }];
const fleets = fc.array(
  fc
    .tuple(fc.constantFrom(1, 2, 2), fc.constantFrom(...Array(9).fill({}), ...ODD))
    .map(([gpus, changes]) => node(gpus, changes)),
  { minLength: 3, maxLength: 6 },
);
const cuts = fc.array(fc.subarray(['w0', 'w1', 'w2', 'w3'], { minLength: 2, maxLength: 2 }), {
  maxLength: 2,
});
const limits = fc.dictionary(
  fc.constantFrom(...USERS),
  fc.record({ guaranteed_gpus: fc.nat(4), max_gpus: fc.integer({ min: 2, max: 8 }) }, { requiredKeys: [] }),
  { minKeys: 2 },
);
const submission = fc
  .record({
    owner: fc.constantFrom(...USERS),
    gpus: fc.constantFrom(0, 1, 1, 1, 2),
    size: fc.constantFrom([1, 1], [1, 1], [2, 2], [2, 2], [3, 3], [1, 3], [2, 4], [9, 9]),
    allow_guests: fc.boolean(),
  })
  .map(({ size: [min_nodes, nodes], ...rest }) => ({ ...rest, min_nodes, nodes }));
const history = fc.array(fc.oneof({ arbitrary: submission, weight: 2 }, fc.nat(99)), {
  minLength: 10,
  maxLength: 25,
});

// What follows is worked out again here, so that the policy is not its own judge.
const workersOf = (lab, ids) => lab.workers.filter(({ worker_id }) => ids.includes(worker_id));

function mayRunTogether(lab, job, team) {
  const kinds = team.map(({ profile }) => `${profile.joined_with} ${profile.address}`);
  return (
    team.every(({ profile }) => profile.gpus.length >= job.needs.gpus) &&
    team.every(({ profile }) => job.needs.allow_guests || !profile.guest) &&
    (team.length === 1 || (new Set(kinds).size === 1 && team[0].profile.address)) &&
    !lab.unreachable.some((pair) => workersOf(lab, pair).filter((each) => team.includes(each)).length === 2)
  );
}

function hasRoom({ profile }, jobs) {
  return jobs.length <= profile.slots && sum(jobs, (job) => job.needs.gpus) <= profile.gpus.length;
}

/** The most nodes that the job could take now. */
function nodesFreeFor(lab, job) {
  const others = (worker) => lab.on(worker).filter((each) => each !== job);
  const used = sum(lab.running, (each) => (each.owner === job.owner && each !== job ? each.gpus : 0));
  const sizes = subsetsOf(lab.workers.filter((worker) => hasRoom(worker, [job, ...others(worker)])))
    .filter((team) => team.length >= job.needs.min_nodes && team.length <= job.needs.nodes)
    .filter((team) => mayRunTogether(lab, job, team))
    .map((team) => team.length)
    .filter((size) => used + size * job.needs.gpus <= (lab.limits[job.owner]?.max_gpus ?? Infinity));
  return Math.max(0, ...sizes);
}

function inAnyLab(seed: number, holds: number[], predicate, anyLimits = limits) {
  const property = fc.property(
    fleets,
    cuts,
    anyLimits,
    history,
    fc.constantFrom(...holds),
    (profiles, unreachable, set, events, reserveAfterMs) =>
      void predicate(Object.assign(new Lab(profiles, set, { reserveAfterMs }), { unreachable }), events),
  );
  fc.assert(property, { seed, numRuns: 250 });
}

describe('in any lab', () => {
  test('placements, reservations and rooms are whole teams, and no limit or machine is exceeded', () => {
    const seen = { started: 0, reserved: 0, victims: 0 };
    inAnyLab(1, [0, Infinity], (lab, events) =>
      play(lab, events, ({ started, reservations, rooms }) => {
        for (const job of started) {
          const team = workersOf(lab, job.worker_ids);
          assert(team.length === job.worker_ids.length && mayRunTogether(lab, job, team));
          assert(team.length >= job.needs.min_nodes && team.length <= job.needs.nodes);
          seen.started += Number(team.length > 1);
        }
        for (const job of lab.waiting) {
          const teamIn = (all) =>
            workersOf(
              lab,
              all.flatMap(({ job_id, worker_id }) => (job_id === job.job_id ? worker_id : [])),
            );
          // A room on a worker that a job within a guarantee has filled meanwhile is not reserved as well.
          const team = teamIn(rooms).length > 0 ? teamIn(rooms) : teamIn(reservations);
          assert(team.length === 0 || (team.length >= job.needs.min_nodes && mayRunTogether(lab, job, team)));
          seen.reserved += Number(team.length > 1);
        }
        for (const owner of USERS) assert(lab.useOf(owner).gpus <= (lab.limits[owner]?.max_gpus ?? Infinity));
        for (const worker of lab.workers) {
          const gpus = lab.slotsOf(worker).flatMap((slot) => slot.gpus);
          assert(hasRoom(worker, lab.on(worker)) && new Set(gpus).size === gpus.length);
        }
        for (const { owner, victims } of started.length === 0 ? rooms : []) {
          assert(guaranteeOf(lab, owner) > 0 && areBorrowers(lab, victims));
          seen.victims += victims.filter((victim) => victim.worker_ids.length > 1).length;
        }
      }),
    );
    expect(Math.min(...Object.values(seen))).toBeGreaterThan(50);
  });

  test('pre-emption comes to an end, and then no job waits beside a team that is free', () => {
    let handOffs = 0;
    inAnyLab(2, [0, Infinity, Infinity], (lab, events) => {
      play(lab, events);
      handOffs += settle(lab);
      // With reservations, room is left idle on purpose.
      if (lab.settings.reserveAfterMs === 0) return;
      for (const job of lab.waiting) assert.equal(nodesFreeFor(lab, job), 0);
    });
    expect(handOffs).toBeGreaterThan(10);
  });

  test('an elastic job takes as many nodes as are free, within max_gpus', () => {
    let between = 0;
    const onlyMost = fc.dictionary(fc.constantFrom(...USERS), fc.record({ max_gpus: fc.nat(6) }));
    const predicate = (lab, events) =>
      play(lab, events, ({ started }) => {
        const job = started.at(-1);
        if (!job) return;
        assert.equal(job.worker_ids.length, nodesFreeFor(lab, job));
        between += Number(job.worker_ids.length < job.needs.nodes);
      });
    inAnyLab(3, [Infinity], predicate, onlyMost);
    expect(between).toBeGreaterThan(50);
  });

  test('every job that the fleet could run does run in the end, so no two wait for each other', () => {
    inAnyLab(4, [0], (lab, events) => {
      play(lab, events);
      for (lab.dispatch(); lab.running.length > 0; lab.dispatch()) lab.end(lab.running[0]);
      assert.deepEqual(lab.dispatch().reservations, []);
      for (const job of lab.waiting) assert.equal(nodesFreeFor(lab, job), 0);
    });
  });
});

test('endless small jobs that end at different times starve none of several large ones', () => {
  const large = fc.record({
    owner: fc.constantFrom(...USERS),
    gpus: fc.constantFrom(1, 2),
    nodes: fc.integer({ min: 2, max: 4 }),
  });
  const property = fc.property(
    fc.array(large, { minLength: 1, maxLength: 3 }),
    fc.constantFrom({}, { max_gpus: 8 }, { max_running: 2 }),
    fc.constantFrom([], [['w0', 'w1']]),
    fc.infiniteStream(fc.integer({ min: 2, max: 9 })),
    (wanted, a, unreachable, lengths) => {
      const lab = Object.assign(new Lab(nodes(5, 2), { a }, { reserveAfterMs: 1 }), { unreachable });
      let watched = [];
      for (let step = 0; step < 150; step++) {
        for (const owner of USERS)
          while (lab.waiting.filter((job) => job.owner === owner).length < 6) lab.submit(owner);
        if (step === 10) watched = wanted.map((job) => lab.submit(job.owner, job.gpus, job));
        for (const job of lab.dispatch().started) job.endsAt = step + lengths.next().value;
        if (step > 10 && watched.every((job) => job.endsAt)) return true;
        lab.passTime();
        for (const job of lab.running.filter(({ endsAt }) => endsAt <= step)) lab.end(job);
      }
      return false;
    },
  );
  fc.assert(property, { seed: 5, numRuns: 100 });
});

describe('a reservation', () => {
  test('leaves other jobs what the large one does not need of a worker that already has room', () => {
    const lab = new Lab([node(1), node(3)], {}, { reserveAfterMs: 0 });
    const first = lab.submit('a');
    lab.dispatch();
    const large = lab.submit('a', 1, { nodes: 2 });
    const small = [lab.submit('a'), lab.submit('a'), lab.submit('a')];
    expect(lab.dispatch().started).toEqual(small.slice(0, 2));
    lab.end(first);
    expect(lab.dispatch().started).toEqual([large]);
  });

  test('moves to a worker that comes free before those that it had', () => {
    const lab = new Lab(nodes(4), {}, { reserveAfterMs: 0 });
    const running = [0, 1, 2, 3].map(() => lab.submit('a'));
    lab.dispatch();
    const large = lab.submit('a', 1, { nodes: 3 });
    lab.submit('a');
    const startsAfter = (job) => lab.end(job) ?? lab.dispatch().started;
    expect([0, 3, 2].map((n) => startsAfter(running[n]))).toEqual([[], [], [large]]);
  });
});

describe('pre-emption', () => {
  const asked = (lab) => lab.running.filter((job) => job.is_asked);

  test('asks nobody unless room can be made on enough workers, counting what each owner borrows once', () => {
    const lab = new Lab(nodes(2), { owner: { guaranteed_gpus: 2 }, b: { guaranteed_gpus: 1 } });
    const borrowers = [lab.submit('b'), lab.submit('b')];
    lab.dispatch();
    lab.submit('owner', 1, { nodes: 2 });
    expect(lab.dispatch().rooms).toEqual([]);
    lab.limits.b = {};
    lab.dispatch();
    expect(asked(lab)).toEqual(borrowers);
  });

  test('is not for a job whose nodes together are beyond the guarantee', () => {
    const lab = new Lab(nodes(2), { owner: { guaranteed_gpus: 1 } });
    lab.submit('b', 1, { nodes: 2 });
    lab.dispatch();
    lab.submit('owner', 1, { nodes: 2 });
    expect(lab.dispatch().rooms).toEqual([]);
  });

  test('of one job on several nodes makes room for several', () => {
    const lab = new Lab(nodes(4), { owner: { guaranteed_gpus: 3 } });
    const [wide] = [lab.submit('b', 1, { nodes: 3 }), lab.submit('b')];
    lab.dispatch();
    wide.unsaved_ms = -1;
    const own = [lab.submit('owner', 1, { nodes: 2 }), lab.submit('owner')];
    lab.dispatch();
    expect(asked(lab)).toEqual([wide]);
    lab.handOff(wide);
    expect(lab.dispatch().started).toEqual(own);
  });

  test('shrinks an elastic job to its guarantee, once', () => {
    const lab = new Lab(nodes(3), { a: { guaranteed_gpus: 1 }, b: { guaranteed_gpus: 2 } });
    const elastic = lab.submit('a', 1, { nodes: 3, min_nodes: 1 });
    lab.dispatch();
    expect(elastic.worker_ids).toHaveLength(3);
    const rigid = lab.submit('b', 1, { nodes: 2 });
    expect([settle(lab), elastic.worker_ids.length, rigid.worker_ids.length]).toEqual([1, 1, 2]);
  });
});

test('the largest team is found among two sites that cannot reach each other, whichever comes first', () => {
  const pool = Array.from({ length: 120 }, (_, n) => ({ worker_id: `${n < 56 ? 'small' : 'large'}${n}` }));
  const pairs = pool
    .slice(0, 56)
    .flatMap((a) => pool.slice(56).map((b) => ({ workers: [a.worker_id, b.worker_id] })));
  expect(largestTeamIn(pool, 64, apartBy(pairs))).toEqual(pool.slice(56));
});
