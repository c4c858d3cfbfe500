import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { recoverStale } from '../../../functions/sweeps/stale-recovery.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { gpusOf, profileWith, SimulatedWorker } from '../../support/simulated-worker.js';

let rig: HandlerRig;
const workers = new Map<string, SimulatedWorker>();
beforeAll(async () => {
  rig = await startHandlerRig({ BATON_HOLD_AFTER_SECONDS: '0' });
});
beforeEach(async () => {
  for (const worker of workers.values()) worker.disconnect();
  workers.clear();
  await rig.reset();
});
afterAll(() => rig.stop());

const post = (fields: object, name = 'vision') =>
  rig.call('POST /jobs', {
    body: { command: ['torchrun', 'train.py'], gpus: 1, ...fields },
    caller: { role: 'user', name, tokenId: null },
  });
const submit = async (fields = {}, name?: string): Promise<string> => (await post(fields, name)).json.job_id;
const reasonOf = async (id: string) => (await rig.job(id)).waiting_reason;
const set = (id: string, body: object) => rig.call('PUT /users/{name}', { id, body });

async function addWorkers(...changes: object[]) {
  for (const each of changes) {
    const [id, address] = [`w${workers.size + 1}`, `10.0.0.${workers.size + 1}`];
    const profile = profileWith({ gpus: gpusOf(24), abilities: ['hand_off', 'nodes'], address, ...each });
    workers.set(id, await new SimulatedWorker(rig.redis, id, profile).join(rig.deps.wakeUps));
  }
}

/** Dispatches, and gives the workers that were sent each job, by rank. */
async function start(): Promise<Record<string, string[]>> {
  rig.sent.length = 0;
  await dispatch({}, rig.deps);
  const teams = {};
  for (const { workerId, attempt } of rig.sent.filter(({ queue }) => queue === 'worker')) {
    teams[attempt.job_id] = Object.assign(teams[attempt.job_id] ?? [], { [attempt.rank]: workerId });
    await workers.get(workerId).takeAssignments();
  }
  return teams;
}

async function finishOn(id: string, outcome: object = { kind: 'completed' }) {
  const [attempt] = workers.get(id).running.values();
  await workers.get(id).finish(attempt, outcome);
  await result(attempt, rig.deps);
}

/** The worker has stopped its part of an attempt that is over. */
async function letGo(id: string) {
  workers.get(id).running.clear();
  await workers.get(id).beat();
}

test.for([
  [{ nodes: 0 }, 'nodes must be a whole number from 1 to 64.'],
  [{ nodes: 65 }, 'nodes must be a whole number from 1 to 64.'],
  [{ min_nodes: 2 }, 'min_nodes is 2, but nodes is 1 by default.'],
  [{ nodes: 2, min_nodes: '3' }, 'min_nodes is 3, but nodes is 2.'],
  [{ nodes: 2, command: ['torchrun', '--standalone', 't.py'] }, `torchrun's "--standalone"`],
] as const)('%j is refused', async ([fields, message]) => {
  expect(await post(fields)).toMatchObject({
    status: 400,
    json: { message: expect.stringContaining(message) },
  });
});

test('one node leaves the needs as an earlier release knows them, and queued demand counts nodes', async () => {
  const id = await submit({ nodes: 1, min_nodes: 1 });
  const { needs } = (await rig.call('GET /jobs/{id}/request', { id })).json.spec;
  expect(Object.keys(needs)).toEqual(['gpus', 'vram_gb', 'ram_gb', 'disk_gb', 'labels', 'paths']);
  await submit({ nodes: 4 });
  const last = await submit({ nodes: 8, min_nodes: 2 });
  const { text } = await rig.call('GET /metrics');
  expect(text).toContain('baton_queued_demand{gpus="1"} 7\n');
  expect([text.includes('baton_queue_depth 3\n'), (await rig.job(last)).queue_position]).toEqual([true, 3]);
});

test('a large job keeps each worker that comes free until it has them all', async () => {
  await addWorkers({}, {});
  const first = [await submit(), await submit()];
  expect(await start()).toEqual({ [first[0]]: ['w1'], [first[1]]: ['w2'] });
  const [large, small] = [await submit({ nodes: 2 }), await submit()];
  await finishOn('w2');
  expect(await start()).toEqual({});
  expect(await reasonOf(large)).toBe('waiting for free workers, as 1 of 2 nodes is missing: w1 is busy');
  expect(await reasonOf(small)).toContain(`w2 is being held for the larger job ${large}`);
  await finishOn('w1');
  expect(await start()).toEqual({ [large]: ['w1', 'w2'] });
});

test.for([
  ['only 1 worker is connected', []],
  ['w2 does not meet its need for 1 GPU', [{ gpus: [] }]],
  ['w2 does not meet its need for a newer worker, for several nodes', [{ abilities: [] }]],
  ['w2 has no address for other nodes to reach (--address)', [{ address: undefined }]],
  ['w2 has an IPv6 address, and w1 an IPv4 one', [{ address: 'fd00::2' }]],
  ['w2 is set aside (its disk is full)', [{ problem: 'its disk is full' }]],
  [
    'w2 cannot be mixed with w1, since a guest shares a job only with workers of its own token',
    [{ guest: true, joined_with: 'visitor' }],
  ],
] as const)('a job holds up nobody while %s', async ([reason, others]) => {
  await addWorkers({}, ...others);
  const [large, small] = [await submit({ nodes: 2, allow_guests: true }), await submit()];
  expect(await start()).toEqual({ [small]: ['w1'] });
  expect(await reasonOf(large)).toBe(`1 of 2 nodes is missing: ${reason}`);
});

test('two workers that could not connect are named, and are not put together again', async () => {
  await addWorkers({}, {});
  const id = await submit({ nodes: 2 });
  await start();
  await finishOn('w1', { kind: 'released', reason: 'connection refused', unreachable: [{ from: 1, to: 0 }] });
  expect(await start()).toEqual({});
  expect(await reasonOf(id)).toMatch(
    /^1 of 2 nodes is missing: w2 and w1 cannot reach each other \(.*refused/,
  );
  await addWorkers({});
  expect(await start()).toEqual({ [id]: ['w1', 'w3'] });
});

test('an elastic job waits for all its survivors, which keep their ranks', async () => {
  await addWorkers({}, { ram_gb: 100 }, { ram_gb: 128 });
  const id = await submit({ nodes: 3, min_nodes: 1 });
  expect(await start()).toEqual({ [id]: ['w1', 'w2', 'w3'] });
  await addWorkers({ ram_gb: 256 });
  await submit();
  await rig.redis.zadd(`baton:job:${id}:leases`, 'XX', 0, 0);
  await rig.expire('lease', id);
  await recoverStale(rig.deps);
  await rig.call('POST /workers/{id}/cordon', { id: 'w1' });
  await workers.get('w3').beat();
  expect(await start()).toEqual({});
  await letGo('w3');
  expect(await start()).toEqual({ [id]: ['w4', 'w2', 'w3'] });
});

test('a job does not wait for a member that was lost while its worker is still connected', async () => {
  await addWorkers({}, {}, {});
  const id = await submit({ nodes: 2 });
  await start();
  await finishOn('w1', { kind: 'released', reason: 'its link broke', error_code: 'worker_lost', rank: 1 });
  expect(await start()).toEqual({ [id]: ['w1', 'w3'] });
});

test('max_gpus counts all nodes', async () => {
  await addWorkers({}, {}, {}, {});
  await set('vision', { max_gpus: 2 });
  const [rigid, elastic] = [await submit({ nodes: 3 }), await submit({ nodes: 4, min_nodes: 1 })];
  const single = await submit();
  expect(await start()).toEqual({ [elastic]: ['w1', 'w2'] });
  expect(await reasonOf(rigid)).toBe('needs 3 GPUs over 3 nodes, but max_gpus of vision is 2');
  expect(await reasonOf(single)).toContain('with 2 in use');
});

test('a borrower on several nodes is handed off as a whole, for a job on one of them', async () => {
  await addWorkers({}, { gpus: gpusOf(80) });
  await set('vision', { guaranteed_gpus: 1 });
  await set('speech', { guaranteed_gpus: 1 });
  await submit({ nodes: 2 });
  await start();
  const own = await submit({ min_vram_gb: 80 }, 'speech');
  expect(await start()).toEqual({});
  expect((await workers.get('w1').beat()).hand_offs).toHaveLength(1);
  await finishOn('w1', { kind: 'drained', reason: 'pre-empted' });
  expect(await start()).toEqual({ [own]: ['w2'] });
});
