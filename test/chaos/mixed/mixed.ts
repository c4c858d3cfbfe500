import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../../../shared/contracts/job.js';
import { messageOf } from '../../../shared/runtime/errors.js';
import { until } from '../../support/until.js';
import { flushRedis, inflict, OUTAGES, type Schedule, WIPES, WORKER_FAULTS } from '../faults.js';
import type { Random } from '../random.js';
import { PATIENCE_SECONDS, type Scenario } from '../scenario.js';
import { ENDING_KINDS } from './ending-kinds.js';
import { FRAMEWORK_KINDS, TRAINING_PATIENCE_SECONDS } from './framework-kinds.js';
import { GROUP_KINDS } from './group-kinds.js';
import { ENVIRONMENT_KINDS, INPUT_KINDS } from './input-kinds.js';
import { DESKTOP_FAULTS, GPU_FAULTS, POOL_FAULTS, SPOT_FAULTS, STORE_FAULTS } from './machine-faults.js';
import { MixedRig } from './mixed-rig.js';
import { OUTSIDE_KINDS, PLACING_KINDS } from './placing-kinds.js';
import { SAVING_KINDS } from './saving-kinds.js';
import type { Kinds } from './training.js';

const TURNS_AT_ONCE = 6;
const KINDS: Kinds = {
  ...SAVING_KINDS,
  ...INPUT_KINDS,
  ...ENVIRONMENT_KINDS,
  ...ENDING_KINDS,
  ...PLACING_KINDS,
  ...GROUP_KINDS,
};

function schedulesOf(rig: MixedRig): Schedule<MixedRig>[] {
  const on = (ids: string[], longestCalmMs: number, more = {}) => ({
    faults: { ...WORKER_FAULTS, ...more },
    nodes: rig.nodesNamed(...ids),
    longestCalmMs,
  });
  const ofWorkers = [
    on(['direct'], 8000, GPU_FAULTS),
    on(['joined'], 8000, GPU_FAULTS),
    on(['guest', 'old-direct', 'old-joined'], 5000),
    on(['desktop'], 15_000, DESKTOP_FAULTS),
    on(['spot'], 15_000, SPOT_FAULTS),
    on(['torch'], 40_000),
  ];
  return [
    ...ofWorkers.filter(({ nodes }) => nodes.length > 0),
    { faults: POOL_FAULTS, nodes: [], longestCalmMs: 10_000 },
    { faults: { ...OUTAGES, ...STORE_FAULTS, ...WIPES }, nodes: [], longestCalmMs: 20_000 },
  ];
}

/** Every kind once, in a seeded order, before any comes again. Each turn has its own random numbers. */
function* turnsOf(kinds: Kinds, random: Random) {
  for (let round = 0; ; round++) {
    for (const [kind, run] of random.shuffled(Object.entries(kinds)))
      yield { kind, run, random: random.fork(`${kind} ${round}`) };
  }
}

interface UnderWay {
  kind: string;
  startedAt: number;
}

/** A job that needs two particular workers seldom finds both well, so it gets the second half of its time without faults. */
function needsCalm({ kind, startedAt }: UnderWay): boolean {
  const patienceSeconds = kind in FRAMEWORK_KINDS ? TRAINING_PATIENCE_SECONDS : PATIENCE_SECONDS;
  return (Date.now() - startedAt) / 1000 > patienceSeconds / 2;
}

function progressOf({ tally }: MixedRig, underWay: Set<UnderWay>): string {
  const oldest = [...underWay]
    .slice(0, 3)
    .map(({ kind, startedAt }) => `"${kind}" for ${Math.round((Date.now() - startedAt) / 1000)} s`);
  return `${tally.total('faults')} faults and ${tally.total('jobs')} jobs so far. Waiting for ${oldest.join(', ')}`;
}

/** The guest's owner, who says yes to everything. */
async function approveAll({ client }: MixedRig, done: AbortSignal): Promise<void> {
  for (; !done.aborted; await sleep(500)) {
    for (const { job_id } of await client.jobs({ state: 'PENDING_REVIEW' }).catch(() => []))
      await client
        .job(job_id)
        .approve()
        .catch(() => {});
  }
}

/** A wipe and a lost worker together can make a job that was seen to end run once more, in a later epoch. */
function endOf({ job_id, state, error_code, result }: Job): string {
  return JSON.stringify({ job_id, state, error_code, result }, (key, value) =>
    key === 'epoch' ? undefined : value,
  );
}

/** The store alone brings back each job as it ended, and no other: none that was purged, and no second one. */
async function assertAllComeBack(rig: MixedRig, jobs: Job[]): Promise<void> {
  await flushRedis(rig);
  // This call waits until the rebuild is over.
  await rig.client.connection.call('GET', '/users');
  assert.deepEqual((await rig.client.jobs()).map(endOf).sort(), jobs.map(endOf).sort());
}

async function assertGuestGotOnlyItsJobs({ client }: MixedRig, jobs: Job[]): Promise<void> {
  for (const { job_id } of jobs.filter(({ attempts }) => attempts.some(({ guest }) => guest))) {
    const { spec } = await client.connection.call<{ spec: { allow_guests: boolean } }>(
      'GET',
      `/jobs/${job_id}/request`,
    );
    assert(spec.allow_guests, `${job_id} ran on a guest's machine`);
  }
}

/** Every kind of job on every kind of worker, under every fault that needs no network of its own. */
export function mixed({ frameworks }: { frameworks: boolean }): Scenario<MixedRig> {
  const scenario: Scenario<MixedRig> = async ({ rig, random, over }) => {
    const jobs: Job[] = [];
    const lastChecks: (() => Promise<void>)[] = [];
    const failures: Error[] = [];
    const underWay = new Set<UnderWay>();
    // One broken promise does not end the run, which may yet show others.
    const noteFailure = (kind: string) => (cause: unknown) => {
      rig.note(`FAILED: ${kind}`);
      console.log(`${new Date().toISOString()} FAILED: ${kind}: ${messageOf(cause).slice(0, 4000)}`);
      failures.push(new Error(kind, { cause }));
    };
    const lane = async (turns: ReturnType<typeof turnsOf>) => {
      while (!over.aborted) {
        const { kind, run, random: own } = turns.next().value;
        const afterwards = (check: () => Promise<void>) =>
          lastChecks.push(() => check().catch(noteFailure(kind)));
        const turn = { kind, startedAt: Date.now() };
        underWay.add(turn);
        await run({ rig, random: own, afterwards }).then((ended) => {
          rig.count(kind, ended);
          jobs.push(...ended);
        }, noteFailure(kind));
        underWay.delete(turn);
      }
    };
    const assertNoFailure = () => {
      if (failures.length > 0) throw new AggregateError(failures, `${failures.length} checks of jobs failed`);
    };

    for (const kind of Object.keys({ ...KINDS, ...OUTSIDE_KINDS, ...(frameworks && FRAMEWORK_KINDS) }))
      rig.count(kind, []);
    for (const { kind } of rig.nodes) rig.tally.add('attempts by worker', kind, 0);
    const [turns, done] = [turnsOf(KINDS, random.fork('jobs')), new AbortController()];
    const approving = approveAll(rig, done.signal);
    const telling = setInterval(() => console.log(progressOf(rig, underWay)), 30_000);
    const holdsOff = () => [...underWay].some(needsCalm);
    const countingCalm = setInterval(() => {
      if (!over.aborted) rig.tally.add('also seen', 'seconds of calm for a waiting job', Number(holdsOff()));
    }, 1000);
    await Promise.all([
      ...schedulesOf(rig).map((schedule, index) =>
        inflict(rig, random.fork(`faults ${index}`), { ...schedule, holdsOff }, over),
      ),
      ...Array.from({ length: TURNS_AT_ONCE }, () => lane(turns)),
      lane(turnsOf(OUTSIDE_KINDS, random.fork('outside'))),
      frameworks && lane(turnsOf(FRAMEWORK_KINDS, random.fork('frameworks'))),
    ]).finally(() => {
      done.abort();
      clearInterval(telling);
      clearInterval(countingCalm);
    });
    await approving;
    assertNoFailure();

    await rig.assertAtRest();
    await until(
      () => rig.pool.machines.length === 0,
      "the pool's machines to be stopped",
      PATIENCE_SECONDS * 1000,
    );
    await assertAllComeBack(rig, jobs);
    await assertGuestGotOnlyItsJobs(rig, jobs);
    for (const check of lastChecks) await check();
    assertNoFailure();
  };
  return Object.assign(scenario, { startRig: () => MixedRig.startMixed(frameworks) });
}
