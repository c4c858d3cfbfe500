import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Duplex, PassThrough } from 'node:stream';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { Channel } from '../../../shared/channel/channel.js';
import { CHANNEL_HEADER, ChannelBroken } from '../../../shared/channel/frames.js';
import { Connection } from '../../../shared/client/connection.js';
import { openChannel, readAll } from '../../../shared/client/open-channel.js';
import type { ChannelRequest } from '../../../shared/contracts/channel.js';
import type { ControlLink } from '../../../shared/protocol/control-link.js';
import { MessageRefused, SignatureRefused } from '../../../shared/protocol/failures.js';
import { UserError } from '../../../shared/runtime/errors.js';
import { MIB } from '../../../shared/runtime/units.js';
import type { JobAccess } from '../../../workers/process/job-access.js';
import { MOST_CHANNELS_PER_JOB, WayIn } from '../../../workers/way-in/way-in.js';
import { silentLog, withNewToken } from '../../support/access.js';
import { type Api, errorOf } from '../../support/api.js';
import { linkTo, type ProtocolWorker } from '../../support/protocol-worker.js';
import { until } from '../../support/until.js';
import { Rig } from './rig.js';

const rig = new Rig({ BATON_LEGACY_JOIN: 'false' });
const ECHO: ChannelRequest = { kind: 'forward', port: 7 };

/** A running job whose port 7 echoes, behind the worker's real end of the channels. */
async function startJob(link: ControlLink, { requireApproval = false, owner = rig.admin as Api } = {}) {
  onTestFinished(() => link.close());
  const worker = await rig.startWorker(link);
  const request = { training_script: 'pass', allow_guests: true, worker_labels: { name: worker.id } };
  const task = await worker.take(await owner.submit(request));
  const connections: Duplex[] = [];
  const access: JobAccess = {
    isOpen: true,
    stacks: async () => 'the stacks',
    run: () => Promise.reject(new UserError('No commands here.')),
    connect: async () => connections[connections.push(new PassThrough()) - 1] as Duplex,
  };
  const wayIn = new WayIn({
    link,
    accessTo: () => access,
    requireApproval,
    stallTimeoutMs: 60_000,
    log: silentLog,
  });
  onTestFinished(() => wayIn.close());
  worker.onEvent = (event) => event.kind === 'invitation' && wayIn.accept(event.invitation);
  return { id: task.job_id, task, worker, connections, wayIn };
}

async function open({ url, token }: Api, id: string, request = ECHO): Promise<Channel> {
  const { channel } = await openChannel(new Connection({ url, token }), { jobId: id }, request);
  onTestFinished(() => channel.destroy());
  return channel;
}

async function echoOf(channel: Channel, text: string): Promise<string> {
  const sent = channel.sendFrom([Buffer.from(text)]).then(() => channel.end());
  return (await Promise.all([readAll(channel, 16 * MIB), sent]))[0].data;
}

/** Opens a channel that the worker does not answer by itself. */
async function invite(worker: ProtocolWorker, id: string) {
  const invited = new Promise<string>((resolve) => {
    worker.onEvent = (event) => event.kind === 'invitation' && resolve(event.invitation.ticket);
  });
  const response = await rig.admin.ok('POST', `/jobs/${id}/channels`, ECHO);
  return { response, ticket: await invited };
}

function listen(link: ControlLink, ticket: string) {
  const hangUp = new AbortController();
  onTestFinished(() => hangUp.abort());
  return link.listen(ticket, hangUp.signal);
}

describe.each(Object.entries(rig.bindings))('a channel to a worker %s', (_, bind) => {
  it('carries bytes both ways through another control plane, and leaves none in Redis', async () => {
    const [job, other] = await Promise.all([bind().then(startJob), rig.startAnother()]);
    const text = `a-private-word${randomBytes(2 * MIB).toString('hex')}`;
    expect((await echoOf(await open(other, job.id), text)) === text).toBe(true);
    await expect(open(other, job.id, { kind: 'exec', command: ['a-private-word'] })).rejects.toMatchObject({
      code: 'declined',
      message: 'No commands here.',
    });

    await until(async () => (await rig.redis.pubsub('CHANNELS', 'baton:channel:*')).length === 0, 'the end');
    expect(await rig.redis.keys('*channel*')).toEqual([]);
    const folder = join(rig.server.folder, 'appendonlydir');
    const kept = Buffer.concat(readdirSync(folder).map((name) => readFileSync(join(folder, name))));
    expect([job.id, 'a-private-word'].map((word) => kept.includes(word))).toEqual([true, false]);
  });

  it('ends at one end when the other goes', async () => {
    const job = await startJob(await bind());
    const [first, second] = [await open(rig.admin, job.id), await open(rig.admin, job.id)];
    first.destroy();
    await until(() => job.connections[0]?.destroyed, "the job's connection to end");
    expect(second.closed.aborted).toBe(false);
    job.worker.link.close();
    await expect(readAll(second, MIB)).rejects.toThrow(ChannelBroken);
  });

  it('is refused by a worker that requires approval, whatever the API believes', async () => {
    const job = await startJob(await bind(), { requireApproval: true });
    await expect(open(rig.admin, job.id)).rejects.toMatchObject({ code: 'no_way_in' });
    expect(job.connections).toEqual([]);
  });

  it('cannot be taken up once its user has gone, or its attempt is over', async () => {
    const { id, task, worker } = await startJob(await bind());
    const abandoned = await invite(worker, id);
    await abandoned.response.body?.cancel();
    await until(async () => (await rig.redis.pubsub('CHANNELS', `baton:channel:${id}*`)).length === 0, 'it');
    await expect(listen(worker.link, abandoned.ticket)).rejects.toThrow(MessageRefused);

    const late = await invite(worker, id);
    await worker.finish(task);
    await expect(listen(worker.link, late.ticket)).rejects.toThrow(/attempt is over/);
    expect(await late.response.text()).toBe('');
  });
});

it('a job takes only so many channels at a time', async () => {
  const job = await startJob(linkTo(rig.admin));
  const all = await Promise.all(Array.from({ length: MOST_CHANNELS_PER_JOB }, () => open(rig.admin, job.id)));
  await expect(open(rig.admin, job.id)).rejects.toMatchObject({ code: 'busy' });
  all[0]?.destroy();
  await until(() => open(rig.admin, job.id), 'room for another');
});

it('the API says at once why there is no way into a job', async () => {
  const ask = (id: string, body: object = ECHO, headers = {}) =>
    errorOf(rig.admin.fetch(`/jobs/${id}/channels`, { method: 'POST', body: JSON.stringify(body), headers }));
  const queued = await rig.admin.submit({ training_script: 'pass', gpus: 64 });
  expect(await ask(queued)).toMatchObject({
    code: 'job_not_running',
    message: expect.stringMatching(/QUEUED/),
  });
  expect(await ask(queued, { kind: 'forward', port: 0 })).toMatchObject({ status: 400 });
  expect(await ask(queued, { kind: 'exec', command: ['a\0b'] })).toMatchObject({ status: 400 });
  expect(await ask(queued, ECHO, { origin: 'https://example.org' })).toMatchObject({
    code: 'forbidden_origin',
  });

  const old = await rig.run(await rig.startWorker(linkTo(rig.admin), { abilities: [] }));
  expect(await ask(old.job_id)).toMatchObject({
    code: 'no_way_in',
    message: expect.stringMatching(/too old/),
  });

  const reviewed = await rig.submitFor(await rig.startWorker(linkTo(rig.admin), { require_approval: true }));
  await rig.admin.untilJob(reviewed, 'PENDING_REVIEW');
  await rig.admin.ok('POST', `/jobs/${reviewed}/approve`);
  expect(await ask(reviewed)).toMatchObject({
    code: 'no_way_in',
    message: expect.stringMatching(/approval/),
  });
});

it("a channel is closed to another worker's token, and to another user's job", async () => {
  const [one, two, bob] = await Promise.all([
    withNewToken(rig.admin, 'one', 'guest'),
    withNewToken(rig.admin, 'two', 'guest'),
    withNewToken(rig.admin, 'bob'),
  ]);
  const { id, task, worker } = await startJob(linkTo(one));
  const { response, ticket } = await invite(worker, id);
  const bytes = Buffer.from('frames');
  await expect(listen(linkTo(two), ticket)).rejects.toThrow(SignatureRefused);
  await expect(linkTo(two).sendFrames({ ticket, bytes })).rejects.toThrow(SignatureRefused);
  await expect(linkTo(one).sendFrames({ ticket: task.ticket, bytes })).rejects.toThrow(SignatureRefused);

  const channel = response.headers.get(CHANNEL_HEADER);
  const frames = await listen(worker.link, ticket);
  const send = (api: Api, job: string, body: string) =>
    api.fetch(`/jobs/${job}/channels/${channel}`, { method: 'POST', body });
  expect((await send(bob, id, 'his')).status).toBe(404);
  await send(bob, await bob.submit({ training_script: 'pass', gpus: 64 }), 'his');
  await send(rig.admin, id, 'mine');
  expect(String((await frames[Symbol.asyncIterator]().next()).value)).toBe('mine');
  await response.body?.cancel();
});

it.each(['user', 'guest'] as const)("revoking a %s's token ends its channels", async (role) => {
  const tokens = {
    user: await withNewToken(rig.admin, `user-${role}`),
    guest: await withNewToken(rig.admin, `guest-${role}`, 'guest'),
  };
  const job = await startJob(linkTo(tokens.guest), { owner: tokens.user });
  const channel = await open(tokens.user, job.id);
  const closed = once(channel.closed, 'abort');
  await rig.admin.ok('DELETE', `/tokens/${tokens[role].name}`);
  await closed;
  await until(() => job.connections[0]?.destroyed, "the job's connection to end");
});
