// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are references that a worker fills in
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { result } from '../../../functions/events/result.js';
import { findGroupJobs } from '../../../functions/http/groups/find-group.js';
import { nameBlob } from '../../../functions/state/records/blobs.js';
import { storeLogTail } from '../../../functions/state/records/log-segments.js';
import { Comparison } from '../../../shared/contracts/comparison.js';
import type { LogLine } from '../../../shared/contracts/job.js';
import { layout } from '../../../shared/storage/layout.js';
import { putJson } from '../../../shared/storage/objects.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { SimulatedWorker } from '../../support/simulated-worker.js';
import { startLog } from '../../support/written-log.js';

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig();
});
afterAll(() => rig.stop());

const askForRuns = (group: string, options = {}) =>
  rig.call('GET /groups/{name}/runs', { id: group, ...options });
const runsOf = async (group: string, options = {}) =>
  Comparison.parse((await askForRuns(group, options)).json);
const running = (...command: string[]) => ({ training_script: null, command });

/** The settings of each job of a new group. */
async function settingsOf(...jobs: object[]) {
  const group = crypto.randomUUID();
  await rig.submitBatch(jobs.map((job) => ({ ...job, group })));
  return (await runsOf(group)).runs.map(({ settings }) => settings);
}

test('a value that is in the config, a variable and the command has one column', async () => {
  const swept = (lr: string) => ({
    training_config_json: `{"optim": {"lr": ${lr}, "name": "sgd"}}`,
    env: { optim_lr: lr },
    ...running('python', 'train.py', '--rate', '${optim_lr}', '--out=runs/${optim_lr}', '--lr', lr),
  });
  expect(await settingsOf(swept('1e-3'), swept('0.1'))).toEqual([{ 'optim.lr': 0.001 }, { 'optim.lr': 0.1 }]);
});

test('a run that was added by hand shares the columns of a sweep', async () => {
  const swept = {
    env: { batch_size: 8 },
    ...running('bash', '-c', 'python t.py --batch-size $batch_size | tee log'),
  };
  expect(
    await settingsOf(swept, running('bash', '-c', 'python t.py --batch-size 64 --amp | tee log')),
  ).toEqual([
    { batch_size: '8', amp: false },
    { batch_size: '64', amp: true },
  ]);
});

test('settings stay apart if only their values agree, or only their names', async () => {
  const job = (n: number) => ({ training_config_json: { seed: n }, env: { FOLD: n, seed: n + 10 } });
  expect((await settingsOf(job(1), job(2)))[1]).toEqual({ seed: 2, FOLD: '2', 'env.seed': '12' });
});

test('the fields of a request are settings, without secrets or logins', async () => {
  const job = (n: number) => ({
    ...running('python', 't.py', '--key', '${API_KEY}', `--db=postgres://me:hunter${n}@db/runs${n}`),
    secrets: { API_KEY: `hunter${n}` },
    env: { INDEX: `https://me:hunter${n}@example.org/simple` },
    dataset_ref: `https://me:hunter${n}@example.org/${n}.csv`,
    gpus: n,
  });
  expect((await settingsOf(job(1), job(2)))[1]).toEqual({
    db: 'postgres://***@db/runs2',
    dataset: 'https://***@example.org/2.csv',
    gpus: 2,
  });
  const [first, second] = await settingsOf({ training_script: 'a = 1' }, { training_script: 'a = 2' });
  expect(first).toEqual({ code: expect.stringMatching(/^[0-9a-f]{8}$/) });
  expect(second).not.toEqual(first);
});

test('a script that was written for a call has a column only if the config does not tell the calls apart', async () => {
  const code_ref = 'a'.repeat(64);
  await putJson(rig.deps.store, layout.blob(code_ref), 'a project');
  await nameBlob(rig.deps.store, code_ref, 'project.tar');
  const call = (n: number, lr: number) => ({
    code_ref,
    training_script: `run(${n})`,
    training_config_json: { lr },
  });
  expect(await settingsOf(call(1, 1), call(2, 2))).toEqual([{ lr: 1 }, { lr: 2 }]);
  expect(Object.keys((await settingsOf(call(1, 1), call(2, 1)))[0])).toEqual(['training_script']);
});

test('runs that differ never look alike, however long or odd the difference', async () => {
  const many = Object.fromEntries(Array.from({ length: 1500 }, (_, n) => [`key${n}`, n]));
  const jobsWith = (n: number) => [
    { training_config_json: `{"seed": 1234567890123456789${n}}` },
    { training_config_json: `{"__proto__": ${n}}` },
    { training_config_json: { ...many, last: n } },
    { env: { PROMPT: `${'a'.repeat(5000)}${n}${'a'.repeat(5000)}` } },
    running('bash', '-c', `python - <<END\nprint(${n})\nEND`),
  ];
  for (const [at, job] of jobsWith(1).entries()) {
    const group = `odd-${at}`;
    await rig.submitBatch([job, jobsWith(2)[at]].map((each) => ({ ...each, group })));
    const { columns, runs } = (await askForRuns(group)).json as Comparison;
    const [first, second] = runs.map(({ settings }) => JSON.stringify(settings));
    expect(columns.settings).toHaveLength(1);
    expect(first).not.toEqual(second);
    expect(first.length).toBeLessThan(250);
  }
});

test('columns and runs beyond the limits are left out, and the answer says so', async () => {
  const wide = (value: number) => Object.fromEntries(Array.from({ length: 150 }, (_, n) => [`k${n}`, value]));
  const ids = await rig.submitBatch(
    [1, 2, 3].map((n) => ({ group: 'large', training_config_json: wide(n) })),
  );
  const { columns, runs, warnings } = await runsOf('large');
  expect([columns.settings.length, Object.keys(runs[0].settings).length]).toEqual([100, 100]);
  expect(warnings).toEqual(['Only the first 100 settings are shown.']);

  const admin = { role: 'admin', name: null, tokenId: null } as const;
  expect(await findGroupJobs(rig.deps, { group: 'large', owner: null }, admin, 2)).toMatchObject({
    jobs: [{ job_id: ids[1] }, { job_id: ids[2] }],
    leftOut: 1,
  });
});

test('each user compares their own group', async () => {
  const user = (name: string) => ({ role: 'user', name, tokenId: name }) as const;
  await rig.call('POST /jobs', { body: { training_script: 'pass', group: 'mine' }, caller: user('ann') });
  expect((await runsOf('mine', { caller: user('ann') })).runs).toHaveLength(1);
  expect((await runsOf('mine', { query: { owner: 'ann' } })).runs).toHaveLength(1);
  expect((await askForRuns('mine', { caller: user('bob') })).status).toBe(404);
  expect((await askForRuns('mine', { caller: user('bob'), query: { owner: 'ann' } })).status).toBe(403);
});

test('a search of jobs wants every word, and a name stays exact', async () => {
  const names = ['ResNet lr=0.1 wide', 'resnet lr=0.2', 'wide resnet'];
  await rig.submitBatch(names.map((name) => ({ name, group: 'Tuesday' })));
  const found = async (query: object) =>
    (await rig.call('GET /jobs', { query })).json.jobs.map(({ name }) => name).reverse();
  expect(await found({ q: ' wide  RESNET ' })).toEqual([names[0], names[2]]);
  expect(await found({ q: 'tuesday 0.2' })).toEqual([names[1]]);
  expect(await found({ q: 'resnet narrow' })).toEqual([]);
  const id = await rig.submit({ name: '№' });
  expect(await found({ q: `№ ${id.slice(0, 4)}` })).toEqual(['№']);
  expect(await found({ q: `№ ${id.slice(0, 1)}` })).toEqual([]);
  expect(await found({ name: 'wide resnet', limit: 1 })).toEqual([names[2]]);
  expect(await found({ name: 'resnet wide' })).toEqual([]);
});

test('results are read once, and an unreadable one or an unreadable request hides no other', async () => {
  await rig.reset();
  const ids = await rig.submitBatch([1, 2, 3].map((n) => ({ group: 'faults', env: { N: n } })));
  for (const id of ids) {
    const worker = await new SimulatedWorker(rig.redis, id).join(rig.deps.wakeUps);
    await dispatch({}, rig.deps);
    const [attempt] = await worker.takeAssignments();
    const result_key = layout.result(attempt.job_id, attempt.fence);
    if (attempt.job_id !== ids[1])
      await putJson(rig.deps.store, result_key, { format: 1, result: { test: { f1: 0.5 }, tags: ['a'] } });
    await worker.finish(attempt, { kind: 'completed', result_key });
    await result(attempt, rig.deps);
    worker.disconnect();
  }
  await putJson(rig.deps.store, layout.submission(ids[0]), { format: 99 });

  const { runs, warnings } = await runsOf('faults');
  const results = { tags: '["a"]', 'test.f1': 0.5 };
  expect(runs).toMatchObject([{ results }, { settings: { N: '2' } }, { settings: { N: '3' }, results }]);
  expect(warnings).toEqual([
    expect.stringContaining(`The settings of 1 job cannot be read. ${ids[0]}`),
    expect.stringContaining(`The result of 1 job cannot be read. ${ids[1]}`),
  ]);
  const get = vi.spyOn(rig.deps.store, 'get');
  await runsOf('faults');
  expect(get.mock.calls.filter(([key]) => key.includes(ids[2]))).toEqual([]);
});

test('a search of a log finds text in the store and the tail, across colours and in long lines', async () => {
  await rig.reset();
  const id = await rig.submit();
  const worker = await new SimulatedWorker(rig.redis, id).join(rig.deps.wakeUps);
  await dispatch({}, rig.deps);
  const append = await startLog(rig.deps, worker);
  const colored = '\x1b[31mCUDA\x1b[0m Érror (1.*)';
  const long = `${'x'.repeat(2040)}cuda érror${'x'.repeat(40_000)}`;
  await append([colored, ...Array(5000).fill('cuda is fine'), long]);
  await storeLogTail(rig.deps, id);
  await append(['érror', 'Cuda érror']);

  const search = async (query: object): Promise<LogLine[]> => {
    const { text } = await rig.call('GET /jobs/{id}/logs', {
      id,
      query: { follow: false, format: 'json', ...query },
    });
    return text
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  };
  const numbers = async (query: object) => (await search(query)).map(({ line }) => line);
  expect(await search({ q: 'cuda ÉRROR' })).toMatchObject([
    { line: 1, text: colored },
    { line: 5002, text: long },
    { line: 5004 },
  ]);
  expect(await numbers({ q: 'cuda érror', after: 1, limit: 1 })).toEqual([5002]);
  expect(await numbers({ q: 'cuda érror', before: 5004 })).toEqual([1, 5002]);
  expect(await numbers({ q: '(1.*)' })).toEqual([1]);
  expect(await numbers({ q: '31m' })).toEqual([]);
});
