// The sweep on a real Redis and store, with real commands. Nothing runs by itself.
import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { dispatch } from '../../../functions/events/dispatch.js';
import { readPoolsFile } from '../../../functions/pools/pools-file.js';
import { readPools } from '../../../functions/state/pools/read-pools.js';
import { savePools } from '../../../functions/state/pools/save-pools.js';
import { sweepPools } from '../../../functions/sweeps/pools/sweep-pools.js';
import { listSorted } from '../../../shared/storage/objects.js';
import { type HandlerRig, startHandlerRig } from '../../support/handler-rig.js';
import { LocalPools } from '../../support/local-pool.js';
import { profileWith, SimulatedWorker } from '../../support/simulated-worker.js';
import { until } from '../../support/until.js';

let rig: HandlerRig;
beforeAll(async () => {
  rig = await startHandlerRig({ BATON_SWEEP_SECONDS: '0.05', BATON_ADMIN_TOKEN: 'the-admin-token' });
});
afterAll(() => rig.stop());
beforeEach(() => rig.reset());

async function usePools(...pools: object[]): Promise<LocalPools> {
  const local = new LocalPools(pools);
  rig.deps.pools = await readPoolsFile(local.file);
  return local;
}

const sweep = () => sweepPools(rig.deps);
const shown = async () => (await rig.call('GET /pools')).json.pools;
const sweepUntil = (condition, what: string) => until(() => sweep().then(condition), what);

async function submitLongAgo(request = {}): Promise<string> {
  const id = await rig.submit(request);
  await rig.redis.hincrby(`baton:job:${id}`, 'queued_at', -60_000);
  return id;
}

test('many sweeps at once start one machine for each job, up to max, and the job says so', async () => {
  const local = await usePools({ max: 3, offers: { labels: { site: 'cloud' } } });
  const ids = await Promise.all([1, 2, 3, 4].map(() => submitLongAgo({ worker_labels: { site: 'cloud' } })));
  const unmet = await submitLongAgo({ gpus: 1 });
  expect(await shown()).toMatchObject([{ name: 'local', machines: [] }]);
  for (let round = 0; round < 3; round++) await Promise.all([1, 2, 3, 4].map(sweep));

  expect(local.callsOf('start')).toHaveLength(3);
  expect(await shown()).toMatchObject([{ name: 'local', wanted: 3, starting: 3, running: 0, problem: null }]);
  expect((await rig.job(ids[0])).waiting_reason).toBe(
    'waiting for a machine: the pool local is starting 3 machines',
  );
  expect((await rig.job(unmet)).waiting_reason).toMatch(/; no pool offers 1 GPU$/);
});

test("the commands get none of the control plane's credentials, under any name", async () => {
  const secrets = {
    BATON_REDIS_URL: 'redis://head',
    AWS_SECRET_ACCESS_KEY: 'the-aws-secret',
    COPY: 'x the-aws-secret',
  };
  const more = { ADMIN: 'the-admin-token', AWS_ENDPOINT_URL: 'http://store', DB: 'postgres://me:pw@db' };
  for (const [name, value] of Object.entries({ ...secrets, ...more, SLURM_CONF: '/conf' }))
    vi.stubEnv(name, value);
  const local = await usePools({ min: 1, env: { AWS_PROFILE: 'spot' } });
  await sweep().finally(vi.unstubAllEnvs);

  const env = Object.fromEntries(
    local
      .read('start.env')
      .split('\n')
      .map((line) => line.split('=')),
  );
  expect(Object.keys({ ...secrets, ...more }).filter((name) => name in env)).toEqual([]);
  expect(env).toMatchObject({ SLURM_CONF: '/conf', AWS_PROFILE: 'spot', BATON_WORKER_ID: local.machines[0] });
  expect(local.read('list.env')).not.toContain('BATON_TOKEN');
});

test('a start that fails or hangs is shown in its own words, without the token, and the next pool is tried', async () => {
  const fails = {
    name: 'fails',
    start: 'echo ignored; printf "\\033[31mno capacity\\r\\n$BATON_TOKEN" >&2; exit 3',
  };
  const hangs = {
    name: 'hangs',
    start: 'echo $$ > hung; exec sleep 600',
    command_timeout_seconds: 1,
    stop: ':',
    list: ':',
  };
  const local = await usePools(fails, hangs, { name: 'works' });
  const id = await submitLongAgo();
  await sweepUntil(() => local.machines.length > 0, 'the third pool to start a machine');

  const problems = [
    'start exited with 3: no capacity\n***',
    expect.stringContaining('start did not end within 1 s'),
    null,
  ];
  expect((await shown()).map(({ problem }) => problem)).toEqual(problems);
  expect((await rig.job(id)).waiting_reason).toContain(
    'has a problem (start exited with 3: no capacity / ***)',
  );
  expect(local.callsOf('stop')).toContainEqual(expect.stringMatching(/^fails-/));
  expect(local.machines).toEqual([expect.stringMatching(/^works-/)]);
  const hung = Number(local.read('hung'));
  if (hung) expect(() => process.kill(hung, 0)).toThrow('ESRCH');
});

test('a machine that never joins is stopped, though not while list fails, and a failed stop is repeated', async () => {
  const local = await usePools({ max: 1, min: 1, join_timeout_seconds: 0.05 });
  local.write('start.hook', 'echo "no such image" >&2');
  local.write('list.hook', 'echo "not logged in" >&2; exit 1');
  await sweepUntil(async () => (await shown())[0].machines[0]?.state === 'stopping', 'it to be given up');
  await sweep();
  const [id] = local.machines;
  expect(local.callsOf('stop')).toEqual([]);
  expect((await shown())[0].problem).toMatch(
    /did not join within .* printed: no such image\nlist exited with 1: not logged in$/,
  );

  local.write('list.hook', undefined);
  local.write('stop.hook', 'echo "try later"; exit 1');
  await sweepUntil(() => local.callsOf('stop').length > 1, 'stop to be run twice');
  expect((await shown())[0].problem).toContain(`${id}: stop exited with 1: try later`);
  expect(local.callsOf('start')).toEqual([id]);

  local.write('stop.hook', undefined);
  await sweepUntil(() => !local.machines.includes(id), 'it to be stopped');
  expect(await listSorted(rig.deps.store, 'machines/')).toEqual([]);
});

test("a loss of Redis's data forgets no machine, and of those that only list knows, only this cluster's are stopped", async () => {
  const local = await usePools({ min: 1 });
  await sweep();
  const [id] = local.machines;
  const unrecorded = `${id.slice(0, -12)}0123456789ab`;
  const foreign = ['local-00000000-0123456789ab', `other${unrecorded.slice('local'.length)}`, 'my-vm'];
  for (const name of [unrecorded, ...foreign]) local.write(`machines/${name}`, '');

  await rig.redis.flushall();
  await rig.tickOnce();
  const lists = local.callsOf('list').length;
  await sweep();
  expect(local.callsOf('list')).toHaveLength(lists);

  await rig.recover();
  expect((await shown())[0].machines).toMatchObject([{ worker_id: id }]);
  await sweepUntil(() => !local.machines.includes(unrecorded), 'the unrecorded machine to be stopped');
  await sweep();
  expect([local.callsOf('start'), local.callsOf('stop')]).toEqual([[id], [unrecorded]]);
  expect((await shown())[0].machines).toMatchObject([{ worker_id: id, state: 'starting' }]);
});

test('a machine that is given a job just as it is found idle is not retired, and a retired one is given none', async () => {
  const local = await usePools({ min: 1 });
  await sweep();
  const worker = await new SimulatedWorker(rig.redis, local.machines[0], profileWith({ slots: 2 })).join(
    rig.deps.wakeUps,
  );
  await sweep();
  const reading = await readPools(rig.redis);
  const retired = { ...reading.state, machines: [{ ...reading.state.machines[0], retired_at: reading.now }] };

  await rig.submit();
  await dispatch({}, rig.deps);
  expect(await savePools(rig.redis, reading, retired)).toBe(false);

  const [attempt] = await worker.takeAssignments();
  await worker.finish(attempt, { kind: 'completed' });
  await worker.beat();
  expect(await savePools(rig.redis, reading, retired)).toBe(true);
  await rig.submit();
  expect(await dispatch({}, rig.deps)).toEqual({ dispatched: 0 });
  expect((await worker.beat()).mode).toBe('draining');
  worker.disconnect();
});

test("a control plane with an older file leaves another's pool alone, until nobody has that pool", async () => {
  const local = await usePools({ min: 1 });
  await sweep();
  const sweepWithout = () => sweepPools({ ...rig.deps, pools: [] });
  await sweepWithout();
  expect(await shown()).toMatchObject([{ name: 'local', starting: 1 }]);

  await rig.redis.del('baton:pools:swept');
  rig.deps.pools = undefined;
  expect((await shown())[0].problem).toContain('No control plane is looking after this pool');
  await sweepWithout();
  expect([await shown(), await listSorted(rig.deps.store, 'machines/'), local.callsOf('stop')]).toEqual([
    [],
    [],
    [],
  ]);
});

test('a start that runs the worker itself is not killed when its time is up', async () => {
  const local = await usePools({ min: 1, command_timeout_seconds: 0.2 });
  const own = { ...rig.deps, pools: [{ ...rig.deps.pools[0], start: 'echo $$ > pid; exec sleep 600' }] };
  const workers = [];
  const { store } = rig.deps;
  // The worker is there before the command's clock starts.
  own.store = Object.assign(Object.create(store), {
    async put(key, body) {
      workers.push(await new SimulatedWorker(rig.redis, JSON.parse(body).name).join(rig.deps.wakeUps));
      await store.put(key, body);
    },
  });
  await sweepPools(own);
  const pid = await until(() => Number(local.read('pid')), 'its pid');
  expect(process.kill(pid, 'SIGKILL')).toBe(true);
  await sweep();
  expect((await shown())[0].running).toBe(1);
  workers[0].disconnect();
});
