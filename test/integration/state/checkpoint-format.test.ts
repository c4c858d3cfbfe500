import { expect, it } from 'vitest';
import { couldServe, profileOfOffer } from '../../../functions/pools/offer.js';
import { readQueues } from '../../../functions/state/fleet/read-queues.js';
import { readJob } from '../../../functions/state/jobs/read-jobs.js';
import { recordSnapshot } from '../../../functions/state/records/job-records.js';
import { propagateGraph } from '../../../functions/state/upkeep/propagate-graph.js';
import { abilitiesOfWorker } from '../../../shared/contracts/abilities.js';
import type { AttemptOutcome } from '../../../shared/contracts/attempt-report.js';
import { checkpointNumbered } from '../../support/simulated-worker.js';
import { Fleet, type Team } from '../members/fleet.js';

const fleet = new Fleet();
const TODAY = abilitiesOfWorker({ uv: false, conda: false });
const DRAINED: AttemptOutcome = { kind: 'drained', reason: 'its worker left' };
const FAILED: AttemptOutcome = { kind: 'failed', error_code: 'script_failed', error: 'no' };
const REASON = 'needs a newer worker, for a checkpoint of format 2, but no worker has been upgraded';

const startNew = () => fleet.start('new', { abilities: TODAY });
const startOld = () => fleet.start('old', { abilities: TODAY.filter((name) => !name.includes('format')) });

/** A job that has committed these checkpoints on a worker of today, and still runs. */
async function saved(checkpoints: object[], request = {}): Promise<Team> {
  const worker = await startNew();
  const team = await fleet.run(await fleet.rig.submit(request));
  for (const [index, facts] of checkpoints.entries())
    await worker.commit(team.at(0), checkpointNumbered(team.at(0), index + 1, facts));
  return team;
}

async function leaveOnlyOld() {
  await fleet.rig.redis.zrem('baton:workers:live', 'new');
  fleet.workers.get('new')?.disconnect();
  await fleet.rig.redis.zrem('baton:workers:available', 'new');
  await startOld();
}

async function expectToWaitForNew(id: string) {
  await leaveOnlyOld();
  expect((await fleet.rig.job(id)).waiting_reason).toBe(REASON);
  expect((await fleet.place(id)).members).toEqual([]);
  const [{ needs }] = await readQueues(fleet.rig.redis, 1);
  expect(couldServe(needs, profileOfOffer('pool', { gpus: 0, slots: 1, labels: {}, mounts: [] }))).toBe(true);
  await startNew();
  expect((await fleet.place(id)).members).toMatchObject([{ id: 'new' }]);
}

async function expectToRunOnOld(id: string) {
  await leaveOnlyOld();
  expect((await fleet.place(id)).members).toMatchObject([{ id: 'old' }]);
}

it.each<[string, (team: Team) => Promise<unknown>]>([
  ['a drain', (team) => fleet.finish(team, 0, DRAINED)],
  ['a loss', (team) => fleet.lapse(team, 0)],
  [
    'a retry',
    async (team) => {
      await fleet.finish(team, 0, FAILED);
      await fleet.rig.call('POST /jobs/{id}/retry', { id: team.id });
    },
  ],
  [
    'a drain and a rebuild of Redis',
    async (team) => {
      await fleet.finish(team, 0, DRAINED);
      await recordSnapshot(fleet.rig.deps, await readJob(fleet.rig.redis, team.id));
      await fleet.rig.redis.flushall();
      await fleet.rig.recover();
    },
  ],
])('after %s, a job that could fall back on format 2 waits for a worker that reads it', async (_, end) => {
  const team = await saved([{ format: 2 }, {}]);
  await end(team);
  await expectToWaitForNew(team.id);
});

it('a job goes to any worker again once it has only format 1 to resume from', async () => {
  const first = await saved([{ format: 2 }], { keep_checkpoints: 1 });
  await fleet.finish(first, 0, DRAINED);
  const second = await fleet.run(first.id);
  await second.members[0].commit(second.at(0), checkpointNumbered(second.at(0), 1));
  await second.members[0].commit(
    second.at(0),
    checkpointNumbered(second.at(0), 2, { format: 2, resumable: false }),
  );
  await fleet.finish(second, 0, DRAINED);
  await expectToRunOnOld(first.id);
});

it.each<[string, (id: string) => object]>([
  ['depends_on', (id) => ({ depends_on: [id] })],
  ['a job: input', (id) => ({ dataset_type: 'job', dataset_ref: id })],
  ['resume_from', (id) => ({ resume_from: id })],
])('%s passes on the need for format 2', async (_, naming) => {
  const team = await saved([{ format: 2 }]);
  await fleet.finish(team, 0, { kind: 'completed' });
  await expectToWaitForNew(await fleet.rig.submit(naming(team.id)));
});

it("a dependency's need for format 2 is not passed on by an output of format 1", async () => {
  const first = await saved([{ format: 2 }]);
  const second = await fleet.rig.submit({ depends_on: [first.id] });
  const third = await fleet.rig.submit({ depends_on: [second] });
  await fleet.finish(first, 0, { kind: 'completed' });
  await propagateGraph(fleet.rig.redis, {});
  expect((await readJob(fleet.rig.redis, second))?.needs.checkpoint_format).toBe(2);
  await fleet.finish(await fleet.run(second), 0, { kind: 'completed' });
  await propagateGraph(fleet.rig.redis, {});
  await expectToRunOnOld(third);
});

it('a cancelled dependency counts as format 2 until its worker has stored what the script left', async () => {
  const first = await saved([{}]);
  const second = await fleet.rig.submit({ depends_on: [first.id], depends_on_mode: 'ended' });
  await fleet.rig.call('DELETE /jobs/{id}', { id: first.id });
  await propagateGraph(fleet.rig.redis, {});
  await startOld();
  expect((await fleet.place(second)).members).toEqual([]);
  await fleet.finish(first, 0, { kind: 'stopped' });
  await propagateGraph(fleet.rig.redis, {});
  await expectToRunOnOld(second);
});
