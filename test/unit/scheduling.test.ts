import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { planDispatch } from '../../functions/scheduling/plan.js';
import { explainWait } from '../../functions/scheduling/waiting-reason.js';
import { NO_SHARE } from '../../functions/state/users/read-shares.js';
import { blankReading } from '../../workers/hardware/gpu-reading.js';
import { describeGpu } from '../../workers/hardware/gpus.js';
import { gpusOf, profileWith } from '../support/simulated-worker.js';

const POLICY = { shares: new Map(), isFair: true, reserveAfterMs: 50 };
const ALONE = { share: NO_SHARE, ahead: new Map(), preemptions: [] };

const needing = (needs = {}) => ({
  gpus: 0,
  vram_gb: 0,
  ram_gb: 0,
  disk_gb: 0,
  labels: {},
  paths: [],
  ...needs,
});
const worker = (worker_id, profile = {}, taken = []) => ({
  worker_id,
  mode: 'active',
  profile: profileWith(profile),
  taken,
});
const onGpus = (...gpus) => gpus.map((gpu) => ({ job_id: `on${gpu}`, gpus: [gpu], ram_gb: 0, disk_gb: 0 }));

function queue(name, needs, orders, { priority = 0, waited_ms = 0, rejected_by = [] } = {}) {
  const jobs = orders.map((order) => ({ job_id: `${name}${order}`, order, priority, epoch: 0, waited_ms }));
  return { name, needs: needing(needs), rejected_by, length: jobs.length, jobs };
}

const seats = ({ placements }) =>
  placements.flatMap(({ job, members }) => members.map((member) => ({ job, ...member })));
const placed = (plan) =>
  seats(plan).map(({ job, worker, slot }) => `${job.job_id}@${worker.worker_id}[${slot.gpus}]`);

describe('planning', () => {
  const small = fc.nat(3);
  const workers = fc
    .array(
      fc.record({
        memories: fc.array(fc.constantFrom(8, 24, 80), { maxLength: 4 }),
        skipped: fc.nat(5),
        slots: small,
        ram: small,
        disk: small,
        site: small,
        mount: fc.boolean(),
      }),
      { maxLength: 5 },
    )
    .map((all) =>
      all.map(({ memories, skipped, slots, ram, disk, site, mount }, n) =>
        worker(`w${n}`, {
          gpus: gpusOf(...memories).map((gpu) => ({
            ...gpu,
            skipped: gpu.index === skipped ? 'in use' : null,
          })),
          ...{
            slots: slots + 1,
            ram_gb: ram * 2,
            disk_free_gb: disk * 2,
            labels: { site: String(site % 2) },
            mounts: mount ? ['/data'] : [],
          },
        }),
      ),
    );
  const needs = fc.record({
    gpus: small,
    vram_gb: fc.constantFrom(0, 0, 20, 60),
    ram_gb: small,
    disk_gb: small,
    labels: fc.constantFrom({}, {}, { site: '1' }),
    paths: fc.constantFrom([], [], ['/data/x'], ['/database']),
  });
  const queues = fc
    .array(
      fc.record({
        needs,
        count: small,
        priority: small,
        waited_ms: fc.constantFrom(0, 99),
        rejected_by: fc.subarray(['w0', 'w1']),
      }),
      { maxLength: 6 },
    )
    .map((all) =>
      all.map(({ needs, count, ...rest }, n) =>
        queue(
          `l${n}-`,
          needs,
          Array.from({ length: count + 1 }, (_, k) => k * 10 + n),
          rest,
        ),
      ),
    );

  /** Worked out again here, so that the policy is not its own judge. */
  function hasRoom({ needs, rejected_by }, { worker_id, profile }, taken) {
    const sum = (field) => taken.reduce((total, slot) => total + slot[field], needs[field]);
    const gpus = profile.gpus.filter(
      (gpu) =>
        !gpu.skipped &&
        gpu.memory_gb >= needs.vram_gb &&
        !taken.flatMap((slot) => slot.gpus).includes(gpu.index),
    );
    return (
      !rejected_by.includes(worker_id) &&
      taken.length < profile.slots &&
      gpus.length >= needs.gpus &&
      sum('ram_gb') <= profile.ram_gb &&
      sum('disk_gb') <= profile.disk_free_gb &&
      (!needs.labels.site || needs.labels.site === profile.labels.site) &&
      needs.paths.every((path) => path === '/data/x' && profile.mounts.length > 0)
    );
  }

  test('nothing is over-committed, and no job waits beside a worker that fits it and is not reserved for one ahead of it', () => {
    const property = fc.property(queues, workers, (waiting, fleet) => {
      const { placements, reservations } = planDispatch(waiting, fleet, POLICY);
      const all = waiting
        .flatMap((each) => each.jobs.map((job) => ({ ...job, queue: each })))
        .sort((a, b) => b.priority - a.priority || a.order - b.order);
      const taken = new Map(fleet.map(({ worker_id }) => [worker_id, []]));
      const reserved = new Set();
      for (const job of all) {
        const placement = seats({ placements }).filter((each) => each.job.job_id === job.job_id);
        const roomy = fleet.filter(
          (each) => !reserved.has(each.worker_id) && hasRoom(job.queue, each, taken.get(each.worker_id)),
        );
        expect(placement).toHaveLength(Math.min(1, roomy.length));
        for (const { worker: chosen, slot } of placement) {
          expect(roomy.map((each) => each.worker_id)).toContain(chosen.worker_id);
          const others = taken.get(chosen.worker_id).flatMap(({ gpus }) => gpus);
          const usable = chosen.profile.gpus.filter(
            (gpu) => !gpu.skipped && gpu.memory_gb >= job.queue.needs.vram_gb && !others.includes(gpu.index),
          );
          expect(usable.filter((gpu) => slot.gpus.includes(gpu.index))).toHaveLength(job.queue.needs.gpus);
          taken.get(chosen.worker_id).push(slot);
        }
        for (const reservation of reservations.filter(({ job_id }) => job_id === job.job_id)) {
          expect([
            job.waited_ms,
            hasRoom(
              job.queue,
              fleet.find((each) => each.worker_id === reservation.worker_id),
              [],
            ),
          ]).toEqual([99, true]);
          reserved.add(reservation.worker_id);
        }
      }
    });
    fc.assert(property, { seed: 3, numRuns: 1500 });
  });

  test('jobs go to the smallest worker and GPU that fit', () => {
    const fleet = [
      worker('big', { gpus: gpusOf(80, 24, 80), slots: 3 }),
      worker('one', { gpus: gpusOf(24) }),
      worker('cpu'),
    ];
    const waiting = [
      queue('cpu', {}, [1]),
      queue('gpu', { gpus: 1 }, [2, 3]),
      queue('large', { gpus: 1, vram_gb: 40 }, [4]),
    ];
    expect(placed(planDispatch(waiting, fleet, POLICY))).toEqual([
      'cpu1@cpu[]',
      'gpu2@one[0]',
      'gpu3@big[1]',
      'large4@big[0]',
    ]);
  });

  test('an endless supply of small jobs cannot starve a large one', () => {
    const property = fc.property(fc.infiniteStream(fc.nat(99)), (random) => {
      const fleet = ['a', 'b', 'c'].map((name) =>
        worker(name, { gpus: gpusOf(24, 24, 24, 24), slots: 4 }, onGpus(0, 1, 2, 3)),
      );
      // The job that has run longest ends within two steps, so each job is over in 24.
      const running = fleet.flatMap((each) => each.taken.map((slot) => ({ each, slot })));
      for (let step = 0; step < 100; step++) {
        const [ended] = running.splice(step % 2 ? 0 : random.next().value % running.length, 1);
        ended.each.taken = ended.each.taken.filter((slot) => slot !== ended.slot);
        const waiting = [
          queue('large', { gpus: 4 }, [0], { waited_ms: step * 10 }),
          queue('small', { gpus: 1 }, [1, 2, 3, 4, 5, 6, 7, 8]),
        ];
        for (const { job, worker: chosen, slot } of seats(
          planDispatch(
            waiting,
            fleet.filter(({ taken }) => taken.length < 4),
            POLICY,
          ),
        )) {
          if (job.job_id === 'large0') return true;
          const each = fleet.find(({ worker_id }) => worker_id === chosen.worker_id);
          each.taken.push(slot);
          running.push({ each, slot });
        }
      }
      return false;
    });
    fc.assert(property, { seed: 5, numRuns: 200 });
  });

  test('planning stops where a queue has jobs that were not read', () => {
    const waiting = [{ ...queue('first', {}, [1]), length: 2 }, queue('later', { ram_gb: 1 }, [9])];
    const plan = planDispatch(waiting, [worker('w', { slots: 2 })], POLICY);
    expect([placed(plan), plan.cutShort]).toEqual([['first1@w[]'], true]);
  });
});

describe('sizes', () => {
  const fitsOn = (profile, needs) =>
    planDispatch([queue('job', needs, [1])], [worker('w', profile)], POLICY).placements.length > 0;

  test.each([
    ['T4', 15_360, 16],
    ['L4', 23_034, 24],
    ['L40S', 46_068, 48],
    ['RTX 2080 Ti', 11_264, 11],
    ['H100', 81_559, 80],
  ])('a %s that reports %i MiB has %i GB, and no more', (_, totalMib, sold) => {
    const profile = { gpus: [describeGpu({ ...blankReading(0, 'nvidia'), totalMib }, null)] };
    expect([sold, sold + 1].map((vram_gb) => fitsOn(profile, { gpus: 1, vram_gb }))).toEqual([true, false]);
  });

  test.each([
    [15.4, 16],
    [62.5, 64],
    [16, 16],
    [14, 14],
  ])('a machine that reports %d GiB of RAM has %i GB, and no more', (ram_gb, sold) => {
    expect([sold, sold + 1].map((wanted) => fitsOn({ ram_gb }, { ram_gb: wanted }))).toEqual([true, false]);
  });

  test('MIG instances suit only jobs with one GPU', () => {
    const profile = { gpus: gpusOf(10, 10).map((gpu) => ({ ...gpu, uuid: `MIG-${gpu.index}` })) };
    expect([1, 2].map((gpus) => fitsOn(profile, { gpus }))).toEqual([true, false]);
    const job = { job_id: 'job', needs: needing({ gpus: 2 }), rejected_by: [] };
    expect(explainWait(job, [worker('w', profile)], ALONE)).toContain(
      'needs 2 GPUs that are not MIG instances',
    );
  });
});

describe('waiting reasons', () => {
  const node = (changes = {}, taken = []) =>
    worker('a', { gpus: gpusOf(23.99, 23.99, 23.99, 23.99), slots: 4, ...changes }, taken);
  const inUse = gpusOf(24).map((gpu) => ({ ...gpu, skipped: 'in use outside Baton' }));
  test.each([
    [{}, [], 'no workers are connected; start one with "baton worker"'],
    [{ gpus: 8 }, [node(), worker('cpu')], 'needs 8 GPUs, but the largest worker has 4'],
    [{ gpus: 1 }, [worker('cpu')], 'needs 1 GPU, but the largest worker has none'],
    [{ gpus: 1, vram_gb: 40 }, [node()], 'needs 1 GPU with 40 GB of VRAM, but the largest GPU has 24 GB'],
    [{ gpus: 1, vram_gb: 24 }, [node()], 'waiting its turn to be dispatched to a free worker'],
    [
      { gpus: 1, ram_gb: 100 },
      [node(), worker('cpu', { ram_gb: 512 })],
      'needs 100 GB of RAM, but of those that meet its other needs, the largest worker has 64 GB',
    ],
    [{ labels: { constructor: 'x' } }, [node()], 'needs the label constructor=x, but no worker has it'],
    [
      { paths: ['/database'] },
      [node({ mounts: ['/data'] })],
      'needs the path /database, but no worker mounts it (--mount)',
    ],
    [{ gpus: 1 }, [node({ gpus: inUse })], 'waiting for a free worker: a skips GPU 0 (in use outside Baton)'],
    [
      { gpus: 2 },
      [node({}, onGpus(0, 1, 2))],
      'waiting for a free worker: a is busy, with 1 of the 2 GPUs it needs free',
    ],
    [
      {},
      [{ ...node(), reserved_for: 'other' }],
      'waiting for a free worker: a is being held for the larger job other',
    ],
    [
      {},
      [{ ...node(), mode: 'paused' }, worker('b', { problem: 'no Python' }), worker('no')],
      'waiting for a free worker: a is paused; b is set aside (no Python); no rejected it',
    ],
  ])('%#: %j', (needs, fleet, reason) => {
    expect(explainWait({ job_id: 'job', needs: needing(needs), rejected_by: ['no'] }, fleet, ALONE)).toBe(
      reason,
    );
  });
});
