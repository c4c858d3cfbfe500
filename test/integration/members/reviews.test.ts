import { expect, test } from 'vitest';
import { recordJob } from '../../../functions/state/records/job-records.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import { Fleet, type Team } from './fleet.js';

const fleet = new Fleet({ BATON_NOTIFY_URL: 'http://127.0.0.1:9/never-called' });

const as = (tokenId: string) => ({ role: 'worker', name: tokenId, tokenId }) as const;
const decide = async ({ id }: Team, decision: string, token?: string) =>
  (await fleet.rig.call(`POST /jobs/{id}/${decision}`, { id, caller: token && as(token) })).status;
const reviewOf = async ({ id }: Team, token: string) =>
  (await fleet.rig.call('GET /jobs/{id}/review', { id, caller: as(token) })).json;
const listedFor = async (token?: string) =>
  (await fleet.rig.call('GET /reviews', { caller: token && as(token) })).json.reviews.map(
    ({ worker_ids }) => worker_ids,
  );
const claims = (team: Team) =>
  Promise.all(team.members.map(async (member, rank) => (await member.claim(team.at(rank))).status));
const excluded = ({ id }: Team) => fleet.rig.redis.hget(`baton:job:${id}`, 'rejected_by');

/** On a worker that asks for no approval, two of Ada's that do, and one of Bob's. */
async function placeOnFour(): Promise<Team> {
  await fleet.start('open', { joined_with: 'lab' });
  for (const id of ['ada1', 'ada2', 'bob1'])
    await fleet.start(id, { require_approval: true, joined_with: id.slice(0, 3) });
  return fleet.place(await fleet.rig.submit({ nodes: 4 }));
}

test('no member gets the job until every reviewer has approved it', async () => {
  const team = await placeOnFour();
  const [series] = await fleet.rig.redis.keys('baton:series:*');
  expect(JSON.parse(await fleet.rig.redis.get(series)).news.events).toMatchObject([
    { kind: 'awaits_review', worker_id: 'ada1' },
  ]);
  expect(await listedFor('ada')).toEqual([['ada1', 'ada2']]);
  expect(await listedFor('lab')).toEqual([]);
  for (const decision of ['approve', 'reject'])
    expect([await decide(team, decision, 'lab'), await decide(team, decision, 'eve')]).toEqual([409, 403]);

  for (const _ of ['once', 'again']) expect(await decide(team, 'approve', 'ada')).toBe(202);
  expect(await claims(team)).toEqual(Array(4).fill('in_review'));
  expect([await listedFor('ada'), await listedFor('bob'), await listedFor()]).toEqual([
    [],
    [['bob1']],
    [['bob1']],
  ]);
  expect(await reviewOf(team, 'ada')).toMatchObject({
    status: 'approved',
    reason: expect.stringMatching(/waits/),
  });

  await fleet.wakes(team.members, () => decide(team, 'approve', 'bob'));
  expect(await claims(team)).toEqual(Array(4).fill('done'));
});

test("an admin's approval covers every member", async () => {
  const team = await placeOnFour();
  await decide(team, 'approve');
  expect(await claims(team)).toEqual(Array(4).fill('done'));
});

test.each([
  ['bob', 'bob1', 'ada'],
  ['ada', 'ada1,ada2', 'bob'],
  [undefined, 'bob1', 'ada'],
])(
  "after Ada's approval, a rejection by %s keeps the job only from %s",
  async (token, workers, bystander) => {
    const team = await placeOnFour();
    await decide(team, 'approve', 'ada');
    await fleet.wakes(team.members, () => decide(team, 'reject', token));
    expect(await excluded(team)).toBe(workers);
    expect(await fleet.slotsTaken(team)).toEqual([0, 0, 0, 0]);
    expect(await fleet.rig.job(team.id)).toMatchObject({ state: 'QUEUED', unreviewed_by: [] });
    expect((await reviewOf(team, workers.slice(0, 3))).status).toBe('rejected');
    expect((await reviewOf(team, bystander)).status).toBe('withdrawn');
  },
);

test('an expiry keeps the job only from those that did not answer, until it is retried', async () => {
  const team = await placeOnFour();
  await decide(team, 'approve', 'bob');
  await fleet.rig.expire('review', team.id);
  await recoverStale(fleet.rig.deps);
  const { unreviewed_by, attempts } = await fleet.rig.job(team.id);
  expect(unreviewed_by).toEqual(['ada1', 'ada2']);
  expect(attempts[0].reason).toMatch(/^nobody reviewed it on node 1 \(ada1\), node 2 \(ada2\) within/);
  expect([(await reviewOf(team, 'ada')).status, (await reviewOf(team, 'bob')).status]).toEqual([
    'expired',
    'withdrawn',
  ]);
  await fleet.rig.call('POST /jobs/{id}/retry', { id: team.id });
  expect((await fleet.place(team.id)).members).toHaveLength(4);
});

test('an approval outlasts a loss of Redis while the job waits for another', async () => {
  const team = await placeOnFour();
  await recordJob(fleet.rig.deps, team.id);
  await decide(team, 'approve', 'ada');
  await recordJob(fleet.rig.deps, team.id);
  await fleet.rig.redis.flushall();
  await fleet.rig.recover();
  for (const member of team.members) await member.beat();
  await decide(team, 'approve', 'bob');
  expect(await claims(team)).toEqual(Array(4).fill('done'));
});
