import { expect, test } from 'vitest';
import { appendLog } from '../../../functions/state/logs/append-log.js';
import { recordJob } from '../../../functions/state/records/job-records.js';
import { recountUsage } from '../../../functions/state/users/recount-usage.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import { gpusOf } from '../../support/simulated-worker.js';
import { Fleet, type Team } from './fleet.js';

const fleet = new Fleet();

async function loseRedis({ id }: Team, isRecorded: boolean) {
  if (isRecorded) await recordJob(fleet.rig.deps, id);
  await fleet.rig.redis.flushall();
  await fleet.rig.recover();
}

async function expectUndisturbed(team: Team) {
  expect(await fleet.verdicts(team)).toEqual(team.members.map(() => 'run'));
  expect(await fleet.slotsTaken(team)).toEqual(team.members.map(() => 1));
  const members = team.members.map(({ id }, rank) => ({ rank, worker_id: id }));
  expect(await fleet.rig.job(team.id)).toMatchObject({
    ...{ state: 'RUNNING', worker_id: members[0].worker_id, fenced_writes: 0 },
    attempts: [{ members, outcome: null }],
  });
}

test.each([
  { isRecorded: false, first: 0 },
  { isRecorded: false, first: 2 },
  { isRecorded: true, first: 1 },
])(
  'an attempt goes on when rank $first reports first (in the record: $isRecorded)',
  async ({ isRecorded, first }) => {
    const team = await fleet.runOn(3);
    await loseRedis(team, isRecorded);
    expect(await fleet.verdicts(team, [team.members[first]])).toEqual(['run']);
    await recoverStale(fleet.rig.deps);
    for (const rank of [1, 0]) {
      const reply = await appendLog(fleet.rig.deps, { ...team.at(rank), first: 0, lines: 1 }, 'o a line\n');
      expect(reply).toMatchObject({ status: 'done', accepted: 1 });
    }
    await expectUndisturbed(team);
    await fleet.finish(team, 0, { kind: 'completed' });
    expect(await fleet.slotsTaken(team)).toEqual([0, 0, 0]);
    expect((await fleet.rig.job(team.id)).state).toBe('COMPLETED');
  },
);

test.each([false, true])('members that had yet to claim still do (in the record: %s)', async (isRecorded) => {
  await fleet.startMany(3, { gpus: gpusOf(24, 24) });
  const team = await fleet.place(await fleet.rig.submit({ nodes: 3, gpus: 2 }));
  const [leader, early, other] = team.members;
  const { redis, deps } = fleet.rig;
  if (isRecorded) await recordJob(deps, team.id);
  await early.claim(team.at(1));
  // Rank 2 has heard of its assignment, and reports it before the member that has a ticket.
  other.running.set(team.at(2).fence, { ...team.at(2), claim: undefined });
  await loseRedis(team, false);
  await redis.hset('baton:ledger', 'phase', 'reporting');
  expect(await fleet.verdicts(team, [other])).toEqual([isRecorded ? 'run' : 'unknown']);
  await early.beat();
  await redis.hset('baton:ledger', 'phase', 'ready');

  expect(await leader.takeAssignments()).toEqual([team.at(0)]);
  expect(await other.claim(team.at(2))).toMatchObject({ status: 'done', claim: { slot: { gpus: [0, 1] } } });
  await expectUndisturbed(team);
});

test('an attempt that nobody had heard of is still claimed', async () => {
  await fleet.startMany(2);
  const team = await fleet.place(await fleet.rig.submit({ nodes: 2 }));
  await loseRedis(team, true);
  await fleet.lapse(team, 0);
  for (const member of team.members) await member.takeAssignments();
  await expectUndisturbed(team);
});

test.each([false, true])('a member that never comes back is lost (in the record: %s)', async (isRecorded) => {
  const team = await fleet.runOn(2);
  await loseRedis(team, isRecorded);
  const [gone, survivor] = team.members;
  await survivor.beat();
  await fleet.lapse(team, 0);
  expect(await fleet.slotsTaken(team)).toEqual([0, 0]);
  expect(await fleet.verdicts(team, [survivor])).toEqual(['superseded']);
  expect((await fleet.rig.job(team.id)).attempts).toMatchObject([
    { outcome: 'lost', reason: `node 0 (${gone.id}) stopped answering` },
  ]);
});

test("a member's slot does not pass to the next process of its worker", async () => {
  const team = await fleet.runOn(2);
  await loseRedis(team, false);
  const restarted = await fleet.start(team.members[1].id);
  await team.members[0].beat();
  expect((await restarted.beat()).assignments).toEqual([]);
  expect((await fleet.rig.job(team.id)).attempts[0].reason).toBe(`node 1 (${restarted.id}) was restarted`);
});

test('usage and limits count the GPUs of every member, at each size and through a rebuild', async () => {
  const { redis, call } = fleet.rig;
  const caller = { role: 'user', name: 'ada', tokenId: null } as const;
  const submit = async (fields) =>
    (await call('POST /jobs', { body: { training_script: 'pass', gpus: 2, ...fields }, caller })).json.job_id;
  const usage = async () => (await redis.hget('baton:usage', 'ada')).split(' ').map(Number);
  const inUse = async () => (await usage()).slice(0, 3);
  await fleet.startMany(3, { gpus: gpusOf(24, 24) });
  const large = await fleet.run(await submit({ nodes: 3, min_nodes: 1 }));
  expect(await inUse()).toEqual([1, 6, 6]);
  await fleet.finish(large, 0, {
    kind: 'released',
    reason: 'its link broke',
    error_code: 'worker_lost',
    rank: 2,
  });
  expect(await inUse()).toEqual([0, 0, 0]);
  large.members[1].running.clear();
  const small = await fleet.run(large.id);
  await recountUsage(redis, {});
  expect(await inUse()).toEqual([1, 4, 4]);

  // As if the first attempt had run for an hour, long ago.
  const attempts = `baton:job:${large.id}:attempts`;
  const first = JSON.parse(await redis.lindex(attempts, 0));
  await redis.lset(attempts, 0, JSON.stringify({ ...first, started_at: 0, ended_at: 3_600_000 }));
  await loseRedis(small, true);
  expect(await inUse()).toEqual([1, 4, 4]);
  expect((await usage())[3] / 3_600_000).toBeCloseTo(6, 0);
});
