import { beforeEach, describe, expect, it } from 'vitest';
import { manifestKey } from '../../../shared/checkpoint/manifest.js';
import { loadSettings } from '../../../shared/config/settings.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import { CALLS, type CallName } from '../../../shared/protocol/calls.js';
import { SignatureRefused } from '../../../shared/protocol/failures.js';
import { encodeMessage } from '../../../shared/protocol/framing.js';
import type { Task } from '../../../shared/protocol/task.js';
import { READ_RANGE_PATH } from '../../../shared/protocol/transfers.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted } from '../../../shared/storage/objects.js';
import { HttpAccess } from '../../../workers/link/http.js';
import { withNewToken } from '../../support/access.js';
import { FACTS, linkTo, type ProtocolWorker } from '../../support/protocol-worker.js';
import { checkpointNumbered } from '../../support/simulated-worker.js';
import { Rig } from './rig.js';

// No sweep, so that whatever changes in the store is a call's doing.
const rig = new Rig({ BATON_SWEEP_SECONDS: '3600' });
const tokens: Record<string, ReturnType<typeof withNewToken>> = {};
let guest: ProtocolWorker;
let other: ProtocolWorker;
/** The guest's running attempt, its ended one, and that of another guest. All their jobs depend on `first`. */
let [own, ended, theirs, first] = [] as unknown as [Task, Task, Task, Task];

const assignmentOf = ({ ticket: _, ...assignment }: Task) => assignment;

type Call = CallName | 'readRange';
const PACK = Buffer.from('a pack');
const packOf = ({ job_id, fence }: Task) => `${layout.checkpoint(job_id, `${fence}-2`)}pack-1.zip`;
const input = () => manifestKey(first.job_id, `${first.fence}-1`);

/** For each call, a message about this task that would be valid with its right ticket. */
const MESSAGES: Record<Call, (task: Task, pass: string) => object> = {
  hello: () => ({}),
  checkStore: (_, pass) => ({ pass }),
  storeId: (_, pass) => ({ pass }),
  finishedJobs: (task, pass) => ({ pass, job_ids: [task.job_id] }),
  leave: (_, pass) => ({ pass }),
  heartbeat: (task, pass) => ({
    ...guest.heartbeatWith([{ ...task, facts: { ...FACTS, warnings: ['x'] } }]),
    pass,
  }),
  claim: (task, pass) => ({ pass, assignment: assignmentOf(task) }),
  decline: (task, pass) => ({ pass, assignment: assignmentOf(task) }),
  meet: (task) => ({ task, point: { address: '127.0.0.1', port: 1, key: 'secret' } }),
  request: (task) => ({ task }),
  dependency: (task) => ({ task, job_id: first.job_id }),
  pin: (task) => ({ task, job_id: first.job_id, checkpoint_id: `${first.fence}-1`, keep: true }),
  appendLog: (task) => ({ task, first: 0, bytes: Buffer.from('o a line\n') }),
  storeLog: (task) => ({ task }),
  grant: (task) => ({ task, key: input() }),
  readRange: (task) => ({ task, key: input(), start: 0, end: 1 }),
  grantProbe: (task) => ({ task }),
  grantParts: (task) => ({ task, key: packOf(task), first: 1, count: 1 }),
  putPiece: (task) => ({ task, key: packOf(task), number: 1, bytes: PACK }),
  joinPart: (task) => ({ task, key: packOf(task), upload_id: 'id', part: 1, pieces: 1, md5: '0'.repeat(32) }),
  completeUpload: (task) => ({
    task,
    key: packOf(task),
    size: PACK.length,
    sent: { kind: 'pieces', count: 1, sha256: sha256Hex(PACK) },
  }),
  discardUpload: (task) => ({ task, key: packOf(task) }),
  putObject: (task) => ({ task, key: packOf(task), bytes: PACK }),
  sendFrames: ({ ticket }) => ({ ticket, bytes: PACK }),
  commit: (task) => ({ task, checkpoint: checkpointNumbered(task, 1) }),
  finish: (task) => ({ task, outcome: { kind: 'completed', result: '666' }, facts: FACTS }),
};

const callsWith = (field: string) =>
  (Object.keys(CALLS) as CallName[]).filter((name) => field in CALLS[name].request.shape);
const TICKETED: Call[] = ['heartbeat', 'readRange', ...callsWith('task')];

async function send(name: Call, task: Task, pass = guest.pass) {
  const message = MESSAGES[name](task, pass);
  if (name !== 'readRange') return guest.link[name](message as never);
  const { url, token } = await tokens.guest;
  const http = new HttpAccess(url, token, loadSettings({}));
  const { headers, body } = await http.open(READ_RANGE_PATH, {
    method: 'POST',
    body: encodeMessage(message),
  });
  const text = await body.text();
  return headers['content-type']?.includes('json') ? JSON.parse(text) : { status: 'done' };
}

/** The same claims, but for another task, under the old signature. */
function rewritten(signed: string, changes: object): string {
  const [content = '', signature] = signed.split('.');
  const claims = { ...JSON.parse(Buffer.from(content, 'base64url').toString()), ...changes };
  return `${Buffer.from(JSON.stringify(claims)).toString('base64url')}.${signature}`;
}

/** Runs the calls, and expects the jobs to be as they were. Refused writes are counted on a job, and may differ. */
async function expectNoChange(calls: () => Promise<void>) {
  const state = () =>
    Promise.all(
      [own, ended, theirs, first].map(async ({ job_id }) => {
        const { state, checkpoint, result, log_lines, warnings, attempts } = await rig.admin.job(job_id);
        return {
          ...{ state, checkpoint, result, log_lines, warnings },
          attempts: attempts.map(({ fenced_writes: _, ...attempt }) => attempt),
          stored: await listSorted(rig.store, layout.dataOf(job_id)),
          pins: await rig.redis.zcard(`baton:job:${job_id}:pins`),
        };
      }),
    );
  const before = await state();
  await calls();
  expect(await state()).toEqual(before);
}

beforeEach(async () => {
  const startGuest = async (name: string) => {
    tokens[name] ??= withNewToken(rig.admin, name, 'guest');
    return rig.startWorker(linkTo(await tokens[name]), { sandbox: 'bwrap' });
  };
  [guest, other] = await Promise.all([startGuest('guest'), startGuest('other')]);
  first = await rig.run(guest);
  await guest.finish(first, { checkpoint: await rig.upload(first) });
  const request = { depends_on: [first.job_id], secrets: { KEY: 'hidden-value' } };
  [own, ended, theirs] = await Promise.all([
    rig.run(guest, request),
    rig.run(guest, request),
    rig.run(other, request),
  ]);
  await rig.admin.ok('DELETE', `/jobs/${ended.job_id}`);
  await guest.finish(ended, { outcome: { kind: 'stopped' } });
  await rig.admin.ok('POST', `/jobs/${ended.job_id}/retry`);
  await guest.take(ended.job_id, 2);
});

describe("every call of a guest's", () => {
  it('has a row here, and goes through with its own ticket', async () => {
    expect(Object.keys(MESSAGES).sort()).toEqual([...Object.keys(CALLS), 'readRange'].sort());
    await rig.upload(own);
    const last = (name: string) => Number(name === 'finish');
    for (const name of TICKETED.toSorted((a, b) => last(a) - last(b))) {
      // This store is a directory, which has no parts.
      if (name === 'grantParts' || name === 'joinPart')
        await expect(send(name, own)).rejects.toThrow(/only be sent through the API/);
      else expect((await send(name, own)).status, name).toBe('done');
    }
  });

  it("is refused with another attempt's ticket, or a forged one", () =>
    expectNoChange(async () => {
      const tasks: Record<string, Task> = {
        'its own ticket, for their attempt': { ...theirs, ticket: own.ticket },
        'its own ticket, for another rank': { ...own, rank: 1 },
        "an ended attempt's ticket, for the next": {
          ...[...guest.tasks.values()].at(-1),
          ticket: ended.ticket,
        } as Task,
        'their ticket, overheard': theirs,
        'its own ticket, rewritten': { ...theirs, ticket: rewritten(own.ticket, assignmentOf(theirs)) },
        'its pass as a ticket': { ...own, ticket: guest.pass },
        'an empty ticket': { ...theirs, ticket: '' },
      };
      for (const name of TICKETED)
        for (const [what, task] of Object.entries(tasks))
          await expect(send(name, task), `${name} with ${what}`).rejects.toThrow(SignatureRefused);
    }));

  it("reaches no channel with an attempt's ticket", () =>
    expect(send('sendFrames', own)).rejects.toThrow(SignatureRefused));

  it("does nothing with an ended attempt's ticket", () =>
    expectNoChange(async () => {
      // Its outcome is recorded already, so this `finish` is taken for a repeat.
      const answers = { heartbeat: { verdicts: ['finished'] }, finish: { status: 'done' } };
      for (const name of TICKETED)
        expect(await send(name, ended), name).toMatchObject(answers[name] ?? { status: 'fenced' });
      expect(await send('claim', ended)).toEqual({ status: 'fenced' });
    }));

  it("is refused with another worker's pass, or a forged one", () =>
    expectNoChange(async () => {
      for (const name of callsWith('pass'))
        for (const pass of [other.pass, rewritten(guest.pass, { worker_id: other.id }), own.ticket, ''])
          await expect(send(name, theirs, pass), name).rejects.toThrow(SignatureRefused);
    }));

  it("gets nothing by naming another worker's attempt with no ticket", () =>
    expectNoChange(async () => {
      expect(await send('claim', theirs)).toEqual({ status: 'fenced' });
      expect(await send('decline', theirs)).toEqual({ status: 'fenced' });
      expect(await send('heartbeat', assignmentOf(theirs) as Task)).toMatchObject({
        verdicts: ['superseded'],
      });
    }));
});
