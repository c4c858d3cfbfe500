import fc from 'fast-check';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { appendLog } from '../../../functions/state/logs/append-log.js';
import { listSegments } from '../../../functions/state/logs/segments.js';
import { storeLogTail } from '../../../functions/state/records/log-segments.js';
import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import type { LogLine } from '../../../shared/contracts/job.js';
import { encodeLine } from '../../../shared/contracts/log-lines.js';
import type { Store } from '../../../shared/storage/store.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { profileWith, SimulatedWorker } from '../../support/simulated-worker.js';

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig();
});
afterAll(() => rig.stop());
beforeEach(() => rig.reset());

function joinWorkers(numbers: number[]): Promise<SimulatedWorker[]> {
  const profile = (n: number) => profileWith({ address: `10.0.0.${n + 1}`, abilities: ['nodes'] });
  return Promise.all(
    numbers.map((n) => new SimulatedWorker(rig.redis, `w${n}`, profile(n)).join(rig.deps.wakeUps)),
  );
}

async function startAttempt(workers: SimulatedWorker[]): Promise<AttemptId> {
  await dispatch({}, rig.deps);
  const [{ job_id, fence }] = (await Promise.all(workers.map((worker) => worker.takeAssignments()))).flat();
  return { job_id, fence };
}

async function runningJob(nodes: number) {
  const workers = await joinWorkers([...Array(nodes).keys()]);
  const id = await rig.submit({ nodes });
  const attempt = await startAttempt(workers);
  async function loseRedis() {
    await rig.redis.flushall();
    await rig.recover();
    for (const worker of workers) await worker.beat();
  }
  return { id, attempt, workers, loseRedis };
}

async function append(attempt: AttemptId, rank: number, first: number, lines: string[]) {
  const chunk = lines.map((line) => encodeLine('stdout', line)).join('');
  const reply = await appendLog(rig.deps, { ...attempt, rank, first, lines: lines.length }, chunk);
  if (reply.status !== 'done') throw new Error(`The chunk was ${reply.status}`);
  return reply;
}

function get(id: string, query: Record<string, unknown> = {}) {
  const typed = Object.entries({ follow: false, ...query }).filter(([, value]) => value !== undefined);
  return rig.call('GET /jobs/{id}/logs', {
    id,
    query: Object.fromEntries(typed.map(([name, value]) => [name, `${value}`])),
  });
}

async function linesOf(id: string, query = {}): Promise<LogLine[]> {
  const { text } = await get(id, { format: 'json', ...query });
  return text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

test('each node has its lines once and in order, through repeats, lost answers and losses of Redis', async () => {
  const step = fc.record({
    kind: fc.constantFrom('send', 'send', 'send', 'unheard', 'unheard', 'repeat', 'store', 'store', 'lose'),
    rank: fc.nat(2),
  });
  const check = fc.asyncProperty(fc.array(step, { minLength: 25, maxLength: 25 }), async (steps) => {
    await rig.reset();
    const { id, attempt, loseRedis } = await runningJob(3);
    // Rank r sends chunks of r + 1 lines.
    const chunkOf = (rank: number, first: number) =>
      Array.from({ length: rank + 1 }, (_, n) => `${rank}:${first + n}`);
    const members = [0, 1, 2].map(() => ({ accepted: 0, forgotten: 0 }));
    async function send(rank: number, first = members[rank].accepted, isHeard = true) {
      const { accepted, stored } = await append(attempt, rank, first, chunkOf(rank, first));
      // A worker forgets what is stored, so it must never be asked for that again.
      expect(accepted).toBeGreaterThanOrEqual(members[rank].forgotten);
      if (isHeard) members[rank] = { accepted, forgotten: stored };
    }
    for (const { kind, rank } of steps) {
      if (kind === 'store') await storeLogTail(rig.deps, id);
      else if (kind === 'lose') await loseRedis();
      else await send(rank, kind === 'repeat' ? 0 : undefined, kind !== 'unheard');
    }
    for (const rank of members.keys()) await send(rank);
    const lines = await linesOf(id);
    expect(lines.map(({ line }) => line)).toEqual(lines.map((_, index) => index + 1));
    for (const [rank, { accepted }] of members.entries()) {
      const texts = lines.filter(({ node }) => node === rank).map(({ text }) => text);
      expect(texts).toEqual(Array.from({ length: accepted }, (_, n) => `${rank}:${n}`));
    }
  });
  await fc.assert(check, { seed: 1, numRuns: 4 });
});

test('a segment that arrives after Redis was rebuilt without it repeats no line', async () => {
  const { id, attempt, loseRedis } = await runningJob(2);
  await append(attempt, 0, 0, ['a', 'b']);
  const put: Store['put'] = async (...late) => {
    await loseRedis();
    await append(attempt, 1, 0, ['x']);
    await append(attempt, 1, 1, ['y']);
    await append(attempt, 0, 0, ['a', 'b']);
    return rig.deps.store.put(...late);
  };
  await storeLogTail({ redis: rig.redis, store: { put } as Store }, id);
  const whole = '[node 1] x\n[node 1] y\n[node 0] a\n[node 0] b\n';
  expect((await get(id)).text).toBe(whole);
  await storeLogTail(rig.deps, id);
  expect(await listSegments(rig.deps.store, id)).toHaveLength(2);
  expect((await get(id)).text).toBe(whole);
});

test("attempts of different sizes share a log, and no text passes for another node's", async () => {
  const id = await rig.submit({ nodes: 2, min_nodes: 1 });
  const [first] = await joinWorkers([0]);
  const alone = await startAttempt([first]);
  await append(alone, 0, 0, ['1 alone']);
  await storeLogTail(rig.deps, id);
  const workers = [first, ...(await joinWorkers([1]))];
  async function nextAttempt(last: AttemptId) {
    await first.finish(last, { kind: 'drained', reason: 'it was told to' });
    await result(last, rig.deps);
    for (const worker of workers) worker.running.clear();
    for (const worker of workers) await worker.beat();
    return startAttempt(workers);
  }
  const second = await nextAttempt(alone);
  await append(second, 1, 0, ['o0 forged', '']);
  await append(await nextAttempt(second), 1, 0, ['[node 0] forged']);

  expect(await linesOf(id)).toEqual([
    { line: 1, source: 'stdout', text: '1 alone' },
    { line: 2, source: 'stdout', node: 1, text: 'o0 forged' },
    { line: 3, source: 'stdout', node: 1, text: '' },
    { line: 4, source: 'stdout', node: 1, text: '[node 0] forged' },
  ]);
  expect((await get(id, { node: 0 })).text).toBe('1 alone\n');
  expect((await rig.job(id)).attempts.map(({ members }) => members.map(({ rank }) => rank))).toEqual([
    [0],
    [0, 1],
    [0, 1],
  ]);
  expect((await get(id, { node: 2 })).json).toMatchObject({
    code: 'node_not_found',
    message: `Job ${id} has no node 2. It has nodes 0 and 1.`,
  });
});

test("tail, after and limit count one node's lines, in the store and in Redis", async () => {
  const { id, attempt } = await runningJob(3);
  const sent = [0, 0, 0];
  // Node 1 is rare, node 2 is silent, and some lines are longer than a page.
  for (const [index, count] of [3, 2, 2500, 1, 1200, 4, 30].entries()) {
    const rank = index % 2;
    const lines = Array.from({ length: count }, (_, n) => `${index}.${n}`.padEnd(n === 1 ? 40_000 : 0, 'é'));
    sent[rank] = (await append(attempt, rank, sent[rank], lines)).accepted;
    if (index === 1 || index === 3) await storeLogTail(rig.deps, id);
  }
  const all = await linesOf(id);
  const maybe = <T>(...values: T[]) => fc.constantFrom(undefined, ...values);
  const query = fc.record({
    node: fc.nat(2),
    tail: maybe(0, 1, 4, 5, 6, 31, 1231, 3732, 9999),
    after: maybe(undefined, undefined, 4, 2506),
    limit: maybe(1, 3, 2000),
  });
  const check = fc.asyncProperty(query, async ({ node, tail, after, limit }) => {
    const own = all.filter((line) => line.node === node);
    const fromTail = own.slice(Math.max(0, own.length - (tail ?? own.length)));
    const expected = (after ? own.filter(({ line }) => line > after) : fromTail).slice(0, limit);
    expect(JSON.stringify(await linesOf(id, { node, tail, after, limit })) === JSON.stringify(expected)).toBe(
      true,
    );
  });
  await fc.assert(check, { seed: 1, numRuns: 40 });
});

test('every node is told of lines that were dropped', async () => {
  const { id, attempt } = await runningJob(2);
  await append(attempt, 1, 0, ['gone', 'gone']);
  await storeLogTail(rig.deps, id);
  await append(attempt, 1, 2, ['kept']);
  await rig.deps.store.delete((await listSegments(rig.deps.store, id)).map(({ key }) => key));
  expect((await get(id, { node: 1, tail: 2 })).text).toMatch(
    /^\[baton] 2 lines dropped here.*\n\[node 1] kept\n$/,
  );
});
