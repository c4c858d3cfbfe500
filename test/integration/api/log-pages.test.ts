import fc from 'fast-check';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { getLogs } from '../../../functions/http/jobs/get-logs.js';
import { ReadAhead } from '../../../functions/logs/read-ahead.js';
import { listSegments } from '../../../functions/state/logs/segments.js';
import { storeLogTail } from '../../../functions/state/records/log-segments.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { SimulatedWorker } from '../../support/simulated-worker.js';
import { startLog } from '../../support/written-log.js';

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig();
});
afterAll(() => rig.stop());
beforeEach(() => rig.reset());

async function runningJob() {
  const id = await rig.submit();
  const worker = await new SimulatedWorker(rig.redis, id).join(rig.deps.wakeUps);
  await dispatch({}, rig.deps);
  return { id, append: await startLog(rig.deps, worker), store: () => storeLogTail(rig.deps, id) };
}

async function openLog(id: string, query: object) {
  const input = { params: { id }, query: getLogs.query.parse(query), headers: {}, caller: { role: 'admin' } };
  const { stream } = await getLogs.handle(
    { ...input, signal: new AbortController().signal } as never,
    rig.deps,
  );
  return stream as AsyncGenerator<Buffer>;
}

const EVERYTHING = Buffer.alloc(256 * MIB);

/** As other followers do, by needing the room. */
function takeAwayReadAhead(): void {
  const other = new ReadAhead();
  other.fill(EVERYTHING);
  other.release();
}

test('a log comes whole and in small pages, whatever is stored or taken away between them', async () => {
  const line = fc
    .tuple(
      fc.constantFrom('', 'x', 'é', 'a€', '😀b', '\x01"\\', '\uFEFF'),
      fc.constantFrom(1, 30, 2045, 40_000),
    )
    .map(([text, times]) => text.repeat(times));
  const story = fc.record({
    chunks: fc.array(fc.tuple(fc.array(line, { minLength: 1, maxLength: 4 }), fc.boolean()), {
      minLength: 1,
      maxLength: 3,
    }),
    between: fc.array(fc.constantFrom('nothing', 'take away', 'store'), { minLength: 1 }),
    after: fc.nat(3),
    limit: fc.integer({ min: 1, max: 12 }),
    format: fc.constantFrom('text', 'json'),
  });
  const check = fc.asyncProperty(story, async ({ chunks, between, after, limit, format }) => {
    const { id, append, store } = await runningJob();
    for (const [lines, isStored] of chunks) {
      await append(lines);
      if (isStored) await store();
    }
    const pages: Buffer[] = [];
    for await (const page of await openLog(id, {
      follow: 'false',
      after: `${after}`,
      limit: `${limit}`,
      format,
    })) {
      const what = between[pages.push(page) % between.length];
      if (what === 'store') await store();
      if (what !== 'nothing') takeAwayReadAhead();
    }
    const expected = chunks
      .flatMap(([lines]) => lines)
      .map((text, index) =>
        format === 'json' ? JSON.stringify({ line: index + 1, source: 'stdout', text }) : text,
      )
      .slice(after, after + limit);
    expect(Buffer.concat(pages).equals(Buffer.from(expected.map((text) => `${text}\n`).join('')))).toBe(true);
    expect(Math.max(0, ...pages.map((page) => page.length))).toBeLessThan(128 * KIB);
  });
  await fc.assert(check, { seed: 1, numRuns: 40 });
});

test('followers that do not read keep no other from reading', async () => {
  const { id, append, store } = await runningJob();
  const lines = Array(2000).fill('x'.repeat(100));
  await append(lines);
  await store();
  await append(lines);
  const stalled = await Promise.all(
    Array.from({ length: 100 }, (_, n) => openLog(id, { after: `${n * 30}` })),
  );
  await Promise.all(stalled.flatMap((stream) => [stream.next(), stream.next()]));
  const { text } = await rig.call('GET /jobs/{id}/logs', { id, query: { follow: 'false' } });
  expect(text).toHaveLength(4000 * 101);
  for (const stream of stalled) await stream.return(undefined);
});

test('the read-ahead of all followers together is bounded, and those that read keep theirs', () => {
  const [reading, ...stalled] = Array.from({ length: 500 }, () => new ReadAhead());
  const bytes = EVERYTHING.subarray(0, MIB);
  reading.fill(bytes);
  for (const each of stalled) {
    each.fill(bytes);
    reading.consume(1);
  }
  expect(reading.bytes.length).toBe(MIB - stalled.length);
  expect(stalled.filter((each) => each.bytes.length > 0).length).toBeLessThan(32);
  for (const each of [reading, ...stalled]) each.release();
});

test('a line that is dropped while it is being sent breaks the stream, and does not pass for whole', async () => {
  const { id, append, store } = await runningJob();
  await append(['x'.repeat(100 * KIB)]);
  await store();
  const stream = await openLog(id, { follow: 'false' });
  await stream.next();
  await rig.deps.store.delete((await listSegments(rig.deps.store, id)).map(({ key }) => key));
  takeAwayReadAhead();
  await expect(stream.next()).rejects.toThrow('no longer in the log');
});
