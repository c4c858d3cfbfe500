import { afterAll, beforeAll, expect, test } from 'vitest';
import { tunnelStatus, withNewToken } from '../../support/access.js';
import { Api } from '../../support/api.js';
import { startGuardedApi } from '../../support/guarded-api.js';
import { LocalPools } from '../../support/local-pool.js';
import { linkTo, ProtocolWorker } from '../../support/protocol-worker.js';
import { startRedis, type TestRedis } from '../../support/servers.js';
import { until } from '../../support/until.js';

const local = new LocalPools([
  { name: 'a', min: 2, offers: { slots: 3, labels: { site: 'cloud' } } },
  // While list fails nothing is stopped, so only its age ends this one's token.
  { name: 'late', min: 1, max: 1, join_timeout_seconds: 0.001, list: 'false', stop: 'false' },
]);
let redis: TestRedis;
let admin: Awaited<ReturnType<typeof startGuardedApi>>;
beforeAll(async () => {
  redis = await startRedis();
  admin = await startGuardedApi({
    BATON_REDIS_URL: redis.url,
    BATON_POOLS_FILE: local.file,
    BATON_HEARTBEAT_SECONDS: '0.1',
  });
});
afterAll(async () => {
  await admin.close();
  await redis.stop();
});

function launched(pool: string, index = 0) {
  return until(() => {
    const id = local.machines.filter((each) => each.startsWith(`${pool}-`))[index];
    const token = id && local.read(`machines/${id}`).trim();
    return token && Object.assign(new Api(admin.url, token), { id });
  }, 'a launch');
}

const exchange = ({ token }, digit: string, { url } = admin) =>
  fetch(`${url}/join/exchange`, {
    method: 'POST',
    body: JSON.stringify({ token, secret: digit.repeat(48) }),
  });
const statusOf = async (api: Api, path = '/join') => (await api.fetch(path)).status;

test('a launch token is exchanged once, for a confined credential of one worker that takes any job and ends with it', async () => {
  await launched('a', 1);
  const launch = await launched('a');
  expect(await statusOf(launch)).toBe(200);
  await expect(linkTo(launch).hello({ worker_id: launch.id })).rejects.toThrow('must be exchanged first');

  const answers = await Promise.all(['1', '2', '3'].map((digit) => exchange(launch, digit)));
  expect(answers.map(({ status }) => status).sort()).toEqual([200, 401, 401]);
  const won = answers.findIndex(({ ok }) => ok);
  const { token, terms } = await answers[won].json();
  expect(terms).toMatchObject({ worker_id: launch.id, slots: 3, labels: { site: 'cloud' } });
  expect(await (await exchange(launch, `${won + 1}`)).json()).toEqual({ token, terms });
  expect(await statusOf(launch)).toBe(401);

  const own = new Api(admin.url, token);
  expect([await statusOf(own, '/jobs'), await statusOf(own, '/pools'), await tunnelStatus(own)]).toEqual([
    403, 403, 403,
  ]);
  expect((await exchange(own, '4')).status).toBe(401);
  expect(await linkTo(own).hello({ worker_id: 'another' })).toMatchObject({ status: 'id_taken' });
  const guest = await withNewToken(admin, 'friend', 'guest');
  expect(await linkTo(guest).hello({ worker_id: launch.id })).toMatchObject({ status: 'id_taken' });
  expect((await admin.json('GET', '/tokens')).tokens.map(({ name }) => name)).toEqual(['friend']);

  const worker = await new ProtocolWorker(linkTo(own), launch.id).start();
  expect(await admin.workers()).toMatchObject([{ worker_id: launch.id, pool: 'a', guest: false }]);
  expect((await worker.beat()).kept).toBe(true);
  await worker.finish(await worker.take(await admin.submit('pass')));
  worker.hangUp();

  await redis.restart({ wipe: true });
  await until(async () => (await admin.json('GET', '/pools')).pools[0].machines.length === 2, 'the rebuild');
  expect((await exchange(launch, '5')).status).toBe(401);
  await worker.beat();
  await worker.link.leave({ pass: worker.pass });
  await until(() => local.callsOf('stop').includes(launch.id), 'its machine to be stopped');
  expect(await statusOf(own)).toBe(401);

  await until(
    async () => !JSON.stringify(await admin.json('GET', '/pools')).includes(launch.id),
    'it to be forgotten',
  );
  await redis.restart({ wipe: true });
  const another = await startGuardedApi({ BATON_REDIS_URL: redis.url, BATON_STORE_URL: admin.storeUrl });
  expect(await statusOf(new Api(another.url, token))).toBe(401);
  expect((await exchange(launch, `${won + 1}`, another)).status).toBe(401);
  await another.close();
});

test('a launch token expires', async () => {
  const launch = await launched('late');
  expect([await statusOf(launch), (await exchange(launch, '1')).status]).toEqual([401, 401]);
});
