import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { writeOutcome } from '../../../functions/agent/results.js';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { recordOutcome } from '../../../functions/state/attempts/record-outcome.js';
import { parseRecordKey } from '../../../functions/state/records/job-records.js';
import { cleanJob } from '../../../functions/sweeps/clean-job.js';
import type { AttemptId } from '../../../shared/contracts/attempt-report.js';
import { consume } from '../../../shared/queues/consume.js';
import { QueueEvents } from '../../../shared/queues/events.js';
import { layout } from '../../../shared/storage/layout.js';
import { listSorted } from '../../../shared/storage/objects.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { SimulatedWorker } from '../../support/simulated-worker.js';
import { until } from '../../support/until.js';

let rig: HandlerRig;
let worker: SimulatedWorker;
beforeAll(async () => {
  rig = await startHandlerRig();
});
beforeEach(async () => {
  worker?.disconnect();
  await rig.reset();
  worker = await new SimulatedWorker(rig.redis, 'w').join(rig.deps.wakeUps);
});
afterAll(() => rig?.stop());

async function startNext(): Promise<AttemptId> {
  await dispatch({}, rig.deps);
  const [{ job_id, fence }] = await worker.takeAssignments();
  return { job_id, fence };
}

/** Completes the attempt. `meanwhile` stands for whatever happens once its result event is sent. */
function complete(attempt: AttemptId, meanwhile: () => Promise<unknown>) {
  const events = { ...rig.deps.events, result: () => meanwhile().then(() => true) };
  const facts = { script_started: true, script_exited: true, warnings: [] };
  return writeOutcome(attempt, { ...rig.deps, events }, () =>
    recordOutcome(rig.redis, { ...attempt, outcome: { kind: 'completed' }, facts }),
  );
}

const completeAndSettle = (attempt: AttemptId) => complete(attempt, () => result(attempt, rig.deps));

async function recordKinds(jobId: string) {
  const objects = await listSorted(rig.deps.store, layout.recordsOf(jobId));
  return objects.flatMap(({ key }) => (key.endsWith('submission.json') ? [] : parseRecordKey(key).kind));
}

test("the result handler's record is the only one of a job's end, and leaves nothing to clean up", async () => {
  const id = await rig.submit();
  expect(await completeAndSettle(await startNext())).toEqual({ status: 'done' });
  expect(await recordKinds(id)).toEqual(['ended']);
  expect(await cleanJob(rig.deps, id)).toMatchObject({ deleted: 0, unfinished: false });
});

test('an outcome that no result handler settles is in the store all the same when it is acknowledged', async () => {
  const id = await rig.submit();
  const attempt = await startNext();
  expect(await complete(attempt, async () => {})).toEqual({ status: 'done' });
  expect(await recordKinds(id)).toEqual(['open']);

  await rig.redis.flushall();
  await rig.recover();
  await result(attempt, rig.deps);
  expect((await rig.job(id)).state).toBe('COMPLETED');
});

test('a result raises dispatch only while a job waits', async () => {
  await rig.submitBatch([{}, {}]);
  for (const raised of [[{ queue: 'dispatch' }], []]) {
    const attempt = await startNext();
    rig.sent.length = 0;
    await completeAndSettle(attempt);
    expect(rig.sent).toEqual(raised);
  }
});

test('messages that wait behind busy handlers are taken without a further message to wake their consumer', async () => {
  const { redis, log } = rig.deps;
  const queue = new QueueEvents(redis, log).queue('trial');
  await queue.addBulk(Array.from({ length: 5 }, () => ({ name: 'trial', data: { format: 1 } })));
  let taken = 0;
  const consumer = consume({
    ...{ redis, log, queue: 'trial', message: z.object({}), concurrency: 8 },
    // None ends, so none is taken by way of another's end.
    handle: () => new Promise(() => taken++),
  });
  onTestFinished(() => consumer.close());
  await until(() => taken === 5, 'all messages to be taken');
  expect(await redis.exists(queue.toKey('marker'))).toBe(0);
});
