// What people see of an attempt whose members run nothing but their real log and their real end of the channels.
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, it, onTestFinished } from 'vitest';
import { Baton } from '../../../shared/client/baton.js';
import { openChannel, readAll } from '../../../shared/client/open-channel.js';
import { randomToken } from '../../../shared/contracts/ids.js';
import { encodeLine } from '../../../shared/contracts/log-lines.js';
import type { WorkerList } from '../../../shared/contracts/worker.js';
import { MessageRefused } from '../../../shared/protocol/failures.js';
import type { Offer } from '../../../shared/protocol/heartbeat.js';
import { MIB } from '../../../shared/runtime/units.js';
import { FencedCalls } from '../../../workers/attempt/host/fenced-calls.js';
import { LogShipper } from '../../../workers/attempt/log/log-shipper.js';
import { LogSpool } from '../../../workers/attempt/log/log-spool.js';
import type { JobAccess } from '../../../workers/process/job-access.js';
import { WayIn } from '../../../workers/way-in/way-in.js';
import { silentLog } from '../../support/access.js';
import { tempFolder } from '../../support/temp-folder.js';
import { until } from '../../support/until.js';
import { Rig } from './rig.js';

const rig = new Rig();
const client = () => new Baton({ url: rig.admin.url, token: rig.admin.token });

/** One member has each binding. They are given by rank. */
async function startJob(...offers: Partial<Offer>[]) {
  const labels = { pair: randomToken() };
  const workers = await Promise.all(
    Object.values(rig.bindings).map(async (bind, n) => {
      const link = await bind();
      onTestFinished(() => link.close());
      return rig.startWorker(link, { labels, address: `10.0.0.${n + 1}`, ...offers[n] });
    }),
  );
  const id = await rig.admin.submit({ training_script: 'pass', nodes: 2, worker_labels: labels });
  if (offers.some((offer) => offer.require_approval)) {
    await rig.admin.untilJob(id, 'PENDING_REVIEW');
    await rig.admin.ok('POST', `/jobs/${id}/approve`);
  }
  const members = await Promise.all(workers.map(async (worker) => ({ worker, task: await worker.take(id) })));
  return { id, members: members.sort((a, b) => a.task.rank - b.task.rank) };
}

it('two floods fill the tail and outlast a loss of Redis, and a follower gets one of them', async () => {
  const { id, members } = await startJob();
  const lines = Array.from({ length: 3000 }, (_, n) => `${n}`.padEnd(1000, '.'));
  const shippers = members.map(({ worker, task }) => {
    const spool = new LogSpool(join(tempFolder(), 'log'), 64 * MIB);
    const calls = new FencedCalls(
      { beat: () => void worker.beat().catch(() => {}) },
      task,
      new AbortController(),
    );
    const shipper = new LogShipper(worker.link, calls, spool);
    onTestFinished(() => shipper.stop());
    const print = (texts: string[]) => {
      for (const text of texts) spool.add(encodeLine('stdout', text));
      shipper.wake();
    };
    return { print, close: () => shipper.close() };
  });
  for (const { print } of shippers) print(lines.slice(0, 2000));
  await until(async () => (await rig.admin.job(id)).log_lines > 2500, 'most of the lines');
  await rig.loseRedis();
  for (const { print } of shippers) print(lines.slice(2000));
  await Promise.all(shippers.map(({ close }) => close()));

  const textsOf = async (options: object) =>
    (await Readable.from(client().job(id).logs(options)).toArray()).map(({ text }) => text);
  expect((await textsOf({ node: 0, follow: false })).join() === lines.join()).toBe(true);
  const followed = textsOf({ node: 1 });
  await members[0].worker.finish(members[0].task);
  expect((await followed).join() === lines.join()).toBe(true);
  expect(await textsOf({ node: 1, tail: 2 })).toEqual(lines.slice(-2));
});

it('a member cannot write as another', async () => {
  const [, { worker, task }] = (await startJob()).members;
  const send = (text: string, rank = 1) =>
    worker.link.appendLog({ task: { ...task, rank }, first: 0, bytes: Buffer.from(text) });
  await expect(send('o0 forged\n')).rejects.toThrow(MessageRefused);
  await expect(send('o forged\n', 0)).rejects.toThrow();
  await send('o mine\n');
  expect(await rig.admin.logs(task.job_id)).toBe('[node 1] mine\n');
});

it('the job and the fleet name the members, and a channel reaches the one that is asked for', async () => {
  const { id, members } = await startJob();
  const expected = members.map(({ worker, task }) => ({ rank: task.rank, worker_id: worker.id }));
  expect(await rig.admin.job(id)).toMatchObject({
    nodes: 2,
    attempts: [{ worker_id: expected[0].worker_id, members: expected }],
  });
  const { activity = [] } = await rig.admin.json<WorkerList>('GET', '/workers?activity=true');
  expect(activity.filter(({ job_id }) => job_id === id)).toMatchObject(expected);

  for (const { worker } of members) {
    const access = { isOpen: true, stacks: async () => worker.id } as JobAccess;
    const wayIn = new WayIn({
      link: worker.link,
      accessTo: () => access,
      requireApproval: false,
      stallTimeoutMs: 60_000,
      log: silentLog,
    });
    worker.onEvent = (event) => event.kind === 'invitation' && wayIn.accept(event.invitation);
  }
  async function answerOf(node?: number) {
    const { channel } = await openChannel(client().connection, { jobId: id, node }, { kind: 'stack' });
    return (await readAll(channel, MIB)).data;
  }
  expect([await answerOf(), await answerOf(1)]).toEqual(expected.map(({ worker_id }) => worker_id));
  await expect(answerOf(2)).rejects.toThrow(`Attempt 1 of job ${id} has no node 2. It has nodes 0 and 1.`);
});

it('one member that requires approval closes all nodes', async () => {
  const { id } = await startJob({ require_approval: true });
  for (const node of [0, 1]) {
    const response = await rig.admin.fetch(`/jobs/${id}/channels?node=${node}`, {
      method: 'POST',
      body: '{"kind":"stack"}',
    });
    expect(response.status).toBe(409);
    expect(await response.json()).toMatchObject({ error: { code: 'no_way_in' } });
  }
});
