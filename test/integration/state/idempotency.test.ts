import { afterAll, beforeAll, expect, test } from 'vitest';
import { wrapStore } from '../../support/checkpoint-rig.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig();
});
afterAll(() => rig?.stop());

/** Starts a request, and holds it just before its first record. The function lets it finish, and gives its ids. */
async function held(name: string, count: number): Promise<() => Promise<string[]>> {
  const { store } = rig.deps;
  let [arrive, release] = [() => {}, () => {}];
  const arrived = new Promise<void>((resolve) => {
    arrive = resolve;
  });
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const put = async (...args) => {
    arrive();
    await released;
    return store.put(...args);
  };
  const body = { jobs: Array(count).fill({ training_script: 'pass', name }) };
  const deps = { ...rig.deps, store: wrapStore(store, { put }) };
  const answer = rig.call('POST /jobs/batch', { body, headers: { 'idempotency-key': 'k' } }, deps);
  await arrived;
  return async () => {
    release();
    return (await answer).json.job_ids.toSorted();
  };
}

test.each([
  [1, 1],
  [1, 2],
  [2, 1],
  [2, 2],
])('under one key, a request of %i and two twins of %i get the same jobs in any order', async (one, twin) => {
  for (const order of ['012', '021', '102', '120', '201', '210']) {
    await rig.reset();
    const finish = [await held('one', one), await held('twin', twin), await held('twin', twin)];
    const answers = [];
    for (const position of order) answers.push(await finish[position]());
    const ids = (await rig.call('GET /jobs')).json.jobs.map((job) => job.job_id).sort();
    expect(answers, `order ${order}`).toEqual([ids, ids, ids]);
  }
});
