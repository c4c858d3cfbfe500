import { describe, expect, test } from 'vitest';
import { issueTicket } from '../../../functions/agent/authority/tickets.js';
import { assignJob } from '../../../functions/state/attempts/assign-job.js';
import { leaveFleet } from '../../../functions/state/fleet/leave-fleet.js';
import { readQueues } from '../../../functions/state/fleet/read-queues.js';
import { readUnreachable } from '../../../functions/state/fleet/read-unreachable.js';
import { appendLog } from '../../../functions/state/logs/append-log.js';
import { failWithoutWorkers } from '../../../functions/state/upkeep/fail-without-workers.js';
import { savePreemptions } from '../../../functions/state/users/save-preemptions.js';
import { cleanJob } from '../../../functions/sweeps/clean-job.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import { PACKS_PER_RANK } from '../../../shared/contracts/members.js';
import { MOST_NODES } from '../../../shared/contracts/node-limit.js';
import { Signed } from '../../../shared/protocol/task.js';
import { layout } from '../../../shared/storage/layout.js';
import { checkpointNumbered, gpusOf } from '../../support/simulated-worker.js';
import { Fleet, type Team } from './fleet.js';

const fleet = new Fleet();
const LINK_BROKE = { kind: 'released', error_code: 'worker_lost', reason: 'its link broke' } as const;

const lastAttempt = async ({ id }: Team) => (await fleet.rig.job(id)).attempts.at(-1);
const lossesOf = ({ id }: Team) => fleet.rig.redis.hget(`baton:job:${id}`, 'lifetime_losses');
const idsOf = ({ members }: Team) => members.map(({ id }) => id);
const log = async (team: Team, rank: number) =>
  (await appendLog(fleet.rig.deps, { ...team.at(rank), first: 0, lines: 1 }, 'o late\n')).status;

test('an attempt is assigned to all its members or to none, and only to a team that may run it', async () => {
  const { redis } = fleet.rig;
  await fleet.startMany(4);
  await fleet.start('broken', { problem: 'its disk is full' });
  const job_id = await fleet.rig.submit({ nodes: 3, min_nodes: 2, allow_guests: true });
  const [{ name: queue }] = await readQueues(redis, 1);
  const slot = { job_id, gpus: [], ram_gb: 1, disk_gb: 0 };
  const on = (worker_id: string, changes = {}) => {
    const { incarnation, profile } = fleet.workers.get(worker_id);
    return { worker_id, incarnation, address: profile.address, slot, ram_gb: 64, ...changes };
  };
  const assign = async (...members) =>
    (await assignJob(redis, { job_id, fence: '1-0123456789ab', queue, members })).status;

  for (const members of [
    [on('w0')],
    [on('w0'), on('w1'), on('w2'), on('w3')],
    [on('w0'), on('w0')],
    [on('w0'), on('w1', { address: undefined })],
    [on('w0'), on('w1', { guest: 'friend' })],
    [on('w0', { guest: 'friend' }), on('w1', { guest: 'stranger' })],
  ])
    expect(await assign(...members)).toBe('wrong_members');
  for (const last of [on('broken'), on('w1', { incarnation: '1' }), on('w1', { ram_gb: 0.5 })])
    expect(await assign(on('w0'), last)).toBe('worker_unavailable');
  const members = [...fleet.workers.values()];
  expect(await fleet.slotsTaken({ members })).toEqual([0, 0, 0, 0, 0]);

  for (const _ of ['once', 'again'])
    expect(await assign(on('w2', { guest: 'friend' }), on('w0', { guest: 'friend' }))).toBe('done');
  expect(await fleet.slotsTaken({ members })).toEqual([1, 0, 1, 0, 0]);
  expect((await members[0].beat()).assignments).toEqual([{ job_id, fence: '1-0123456789ab', rank: 1 }]);
  expect((await fleet.rig.job(job_id)).attempts).toMatchObject([{ worker_id: 'w2', guest: true }]);
});

test('the ticket of the largest attempt fits in a message', async () => {
  const machine = { address: Array(8).fill('fd00').join(':'), gpus: gpusOf(...Array(16).fill(80)) };
  for (let n = 0; n < MOST_NODES; n++) await fleet.start(String(n).padStart(63, 'w'), machine);
  const team = await fleet.place(await fleet.rig.submit({ nodes: MOST_NODES, gpus: 16 }));
  const { id: worker_id, incarnation, running } = team.members[0];
  await team.members[0].claim(team.at(0));
  const { claim } = running.get(team.at(0).fence);
  const ticket = issueTicket({ ...team.at(0), worker_id, incarnation, claim }, { signingKey: 'key' });
  expect(Signed.safeParse(ticket).success).toBe(true);
});

test("the sweep leaves a member's packs while their round is under way", async () => {
  const team = await fleet.runOn(2);
  const { deps } = fleet.rig;
  const pack = `${layout.checkpoint(team.id, checkpointNumbered(team.at(1), 1).id)}pack-${PACKS_PER_RANK + 1}.zip`;
  await deps.store.put(pack, Buffer.from('a pack'));
  await cleanJob(deps, team.id);
  expect(await deps.store.size(pack)).toBe(6);
  await fleet.lapse(team, 0);
  await cleanJob(deps, team.id);
  expect(await deps.store.size(pack)).toBeNull();
});

test("only rank 0's facts count, and only it hears of a hand-off", async () => {
  const team = await fleet.runOn(2);
  const [leader, other] = team.members;
  const for_job = await fleet.rig.submit();
  const preemptions = [{ ...team.at(0), worker_id: leader.id, for_job, reason: 'to make room' }];
  await savePreemptions(fleet.rig.redis, { preemptions, within_ms: 1000, replaces: [] });
  expect((await other.beat()).hand_offs).toEqual([]);
  expect((await lastAttempt(team)).script_started_at).toBeNull();
  expect((await leader.beat()).hand_offs).toMatchObject([{ reason: 'to make room' }]);
  expect((await lastAttempt(team)).script_started_at).not.toBeNull();
});

describe('the loss of one member', () => {
  test.each([0, 2])(
    'ends the attempt for all and for good, and only its refusals count (rank %i)',
    async (rank) => {
      const team = await fleet.runOn(3);
      const lost = team.members[rank];
      const survivors = team.members.filter((member) => member !== lost);
      await fleet.rig.expireLease(team.id, rank);
      expect(await fleet.verdicts(team, survivors)).toEqual(['run', 'run']);
      await fleet.wakes(survivors, () => recoverStale(fleet.rig.deps));
      expect(await fleet.slotsTaken(team)).toEqual([0, 0, 0]);

      expect(await fleet.verdicts(team, survivors)).toEqual(['superseded', 'superseded']);
      expect(await log(team, 1)).toBe('fenced');
      expect((await team.members[1].finish(team.at(1), LINK_BROKE)).status).toBe('fenced');
      const reason = `node ${rank} (${lost.id}) stopped answering`;
      expect(await lastAttempt(team)).toMatchObject({ outcome: 'lost', reason, fenced_writes: 0 });

      expect([...(await fleet.verdicts(team, [lost])), await log(team, rank)]).toEqual([
        'superseded',
        'fenced',
      ]);
      expect(await fleet.rig.job(team.id)).toMatchObject({ state: 'QUEUED', fenced_writes: 2, log_lines: 0 });
      expect(await lossesOf(team)).toBe('1');
    },
  );

  test('may be reported by rank 0, and then its worker gets nothing until it is heard again', async () => {
    const team = await fleet.runOn(3);
    await fleet.wakes(team.members, () => fleet.finish(team, 0, { ...LINK_BROKE, rank: 2 }));
    expect(await fleet.slotsTaken(team)).toEqual([0, 0, 0]);
    expect(await fleet.verdicts(team, [team.members[1]])).toEqual(['finished']);
    expect(await lastAttempt(team)).toMatchObject({ outcome: 'lost', fenced_writes: 0 });
    expect((await fleet.place(team.id)).members).toEqual([]);

    expect(await fleet.verdicts(team, [team.members[2]])).toEqual(['superseded']);
    expect([(await lastAttempt(team)).fenced_writes, await lossesOf(team)]).toEqual([1, '1']);
    team.members[2].running.clear();
    await team.members[2].beat();
    expect((await fleet.place(team.id)).members).toHaveLength(3);
  });

  test.each<[string, (team: Team) => Promise<unknown>]>([
    ['its lease runs out', (team) => fleet.lapse(team, 1)],
    ['rank 0 reports it', (team) => fleet.finish(team, 0, { ...LINK_BROKE, rank: 1 })],
    ['its worker restarts', (team) => fleet.start(team.members[1].id)],
  ])('names its worker in the error of a job that has lost too many, when %s', async (_, lose) => {
    const team = await fleet.runOn(2, { max_worker_losses: 0 });
    await lose(team);
    const { state, error } = await fleet.rig.job(team.id);
    expect([state, error]).toEqual(['FAILED', expect.stringContaining(`The last was ${team.members[1].id}`)]);
  });

  test('comes sooner after a hang-up, whatever the others renew', async () => {
    const team = await fleet.runOn(2);
    const { redis, deps } = fleet.rig;
    const [leader, gone] = team.members;
    await gone.disconnect();
    await fleet.rig.expire('heartbeat', gone.id);
    await recoverStale(deps);
    await leader.beat();
    expect(Number(await redis.zscore('baton:deadlines:lease', team.id))).toBeLessThan(Date.now() + 1001);
    await fleet.lapse(team, 1);
    expect((await lastAttempt(team)).reason).toBe(`node 1 (${gone.id}) disconnected`);
  });

  test('is put off by an outage, unless its worker has been heard since', async () => {
    const team = await fleet.runOn(2);
    const { redis } = fleet.rig;
    await redis.hset(
      'baton:ledger',
      'resumed_at',
      await redis.hget(`baton:worker:${team.members[1].id}`, 'seen_at'),
    );
    await team.members[0].beat();
    await fleet.lapse(team, 1);
    expect((await fleet.rig.job(team.id)).state).toBe('RUNNING');
    await redis.hincrby('baton:ledger', 'resumed_at', -1);
    await fleet.lapse(team, 1);
    expect((await fleet.rig.job(team.id)).state).toBe('QUEUED');
  });

  test('fails a job that too few are left for, where nothing replaces a worker', async () => {
    const team = await fleet.runOn(2);
    const elastic = await fleet.rig.submit({ nodes: 2, min_nodes: 1 });
    await leaveFleet(fleet.rig.redis, { worker_id: 'w1', incarnation: fleet.workers.get('w1').incarnation });
    expect(await failWithoutWorkers(fleet.rig.redis)).toEqual([team.id]);
    expect(await failWithoutWorkers(fleet.rig.redis)).toEqual([]);
    expect((await fleet.rig.job(team.id)).error).toMatch(/^too few workers left: 1 of the 2/);
    expect((await fleet.rig.job(elastic)).state).toBe('QUEUED');
  });
});

test('a member that leaves ends the attempt for all, and no loss is counted', async () => {
  const team = await fleet.runOn(2);
  const [leader, { id: worker_id, incarnation }] = team.members;
  await fleet.wakes([leader], () => leaveFleet(fleet.rig.redis, { worker_id, incarnation }));
  expect(await fleet.slotsTaken(team)).toEqual([0, 0]);
  expect(await lastAttempt(team)).toMatchObject({ outcome: 'drained', reason: `node 1 (${worker_id}) left` });
  expect(await lossesOf(team)).toBeNull();
});

test("the first outcome stands, and another member's is not taken for its repeat", async () => {
  const team = await fleet.runOn(2);
  const [leader, other] = team.members;
  const failed = { kind: 'failed', error_code: 'setup_failed', error: 'no such package' } as const;
  for (const _ of ['once', 'again']) expect((await other.finish(team.at(1), failed)).status).toBe('done');
  expect((await lastAttempt(team)).script_started_at).toBeNull();
  expect(await fleet.verdicts(team, [leader])).toEqual(['finished']);
  const last = checkpointNumbered(team.at(0), 1);
  expect((await leader.finish(team.at(0), { kind: 'completed' }, last)).status).toBe('fenced');
  await fleet.lapse(team, 0);
  expect(await fleet.rig.job(team.id)).toMatchObject({ state: 'FAILED', checkpoint: null, fenced_writes: 0 });
});

test('a cancel reaches every member, and frees them at once if one has yet to claim', async () => {
  const team = await fleet.runOn(2);
  await fleet.wakes(team.members, () => fleet.rig.call('DELETE /jobs/{id}', { id: team.id }));
  expect(await fleet.verdicts(team)).toEqual(['cancelled', 'cancelled']);
  await fleet.finish(team, 0, { kind: 'stopped' });
  expect(await fleet.slotsTaken(team)).toEqual([0, 0]);

  const early = await fleet.place(await fleet.rig.submit({ nodes: 2 }));
  await early.members[0].claim(early.at(0));
  await fleet.rig.call('DELETE /jobs/{id}', { id: early.id });
  expect(await fleet.slotsTaken(early)).toEqual([0, 0]);
  expect((await early.members[1].claim(early.at(1))).status).toBe('fenced');
});

test.each(['timed_out', 'setup_failed'] as const)(
  'after a release with %s, the job avoids the worker that it names',
  async (error_code) => {
    const team = await fleet.runOn(2);
    await fleet.start('spare');
    await fleet.finish(team, 0, { kind: 'released', reason: 'it stood still', error_code, rank: 1 });
    expect(idsOf(await fleet.place(team.id))).toEqual([team.members[0].id, 'spare']);
  },
);

describe('members that cannot reach each other', () => {
  const unreachable = [
    { from: 1, to: 0 },
    { from: 0, to: 1 },
    { from: 1, to: 1 },
    { from: 1, to: 9 },
  ];
  const outcome = { kind: 'released', reason: 'no route', error_code: 'worker_lost', unreachable } as const;
  const endWait = (agoMs = 0) => fleet.rig.redis.zadd('baton:unreachable:until', Date.now() - agoMs, 'w0 w1');

  test('are kept apart for ever longer, while the job waits and loses nothing', async () => {
    const { redis, deps } = fleet.rig;
    let team = await fleet.runOn(2, { max_worker_losses: 0 });
    async function expectApartFor(seconds: number) {
      await fleet.finish(team, 1, outcome);
      team.members[0].running.clear();
      const [pair, ...others] = await readUnreachable(redis);
      expect([pair.workers, pair.reason, others]).toEqual([['w0', 'w1'], 'no route', []]);
      expect(pair.ms_left).toBeLessThanOrEqual(seconds * 1000);
      expect(pair.ms_left).toBeGreaterThan(seconds * 500);
      expect((await fleet.place(team.id)).members).toEqual([]);
    }
    for (const seconds of [5, 10, 20, 40, 80, 160, 320, 600, 600]) {
      await expectApartFor(seconds);
      await endWait();
      expect((await fleet.rig.tickOnce()).due).toContain('dispatch');
      team = await fleet.run(team.id);
    }
    await endWait(601_000);
    await recoverStale(deps);
    await expectApartFor(5);
    expect(await lastAttempt(team)).toMatchObject({ outcome: 'released', reason: 'no route' });
    expect(await lossesOf(team)).toBeNull();
  });

  test('are forgotten when one comes back under another address', async () => {
    const { redis } = fleet.rig;
    const team = await fleet.runOn(2);
    await fleet.finish(team, 0, outcome);
    await fleet.start('w1');
    expect(await readUnreachable(redis)).toHaveLength(1);
    await fleet.start('w1', { address: '10.9.9.9' });
    expect(await readUnreachable(redis)).toEqual([]);
    await fleet.finish(await fleet.run(team.id), 0, outcome);
    expect((await readUnreachable(redis))[0].ms_left).toBeLessThanOrEqual(5000);
  });
});
