import { once } from 'node:events';
import { type AddressInfo, connect } from 'node:net';
import { pipeline } from 'node:stream';
import { createServer, type Server } from 'node:tls';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { checkRedis } from '../../infra/cli/doctor/redis.js';
import { loadSettings } from '../../shared/config/settings.js';
import { NEEDED_ACL } from '../../shared/queues/redis-acl.js';
import { ADMIN_TOKEN, tunnelStatus } from '../support/access.js';
import { QUICK_SETTINGS } from '../support/baton.js';
import { makeCertificate } from '../support/certificate.js';
import { Cluster } from '../support/cluster.js';
import { startGuardedApi } from '../support/guarded-api.js';
import { startRedis, type TestRedis } from '../support/servers.js';
import { dataFolder } from '../support/temp-folder.js';

const { certFile, cert, key } = makeCertificate('localhost');
let redis: TestRedis;
let admin: Redis;
let router: Server;
let nameless = 0;
let users = 0;

beforeAll(async () => {
  vi.stubEnv('SSL_CERT_FILE', certFile);
  // Like ElastiCache: no append-only file, and no CONFIG.
  redis = await startRedis({ args: ['--appendonly', 'no', '--rename-command', 'CONFIG', ''] });
  admin = new Redis(redis.url);
  router = createServer({ cert, key }, (client) => {
    if (client.servername === 'localhost')
      return void pipeline(client, connect(redis.port, '127.0.0.1'), client, () => {});
    nameless++;
    client.destroy();
  });
  await once(router.listen(0, '127.0.0.1'), 'listening');
});
afterAll(() => Promise.all([vi.unstubAllEnvs(), admin.disconnect(), router.close(), redis.stop()]));

/** The URL, through the router, of a new user with these rules. */
async function userWith(rules: string) {
  const name = `user${++users}`;
  await admin.acl('SETUSER', name, 'on', '>secret', ...rules.split(' '));
  return `rediss://${name}:secret@localhost:${(router.address() as AddressInfo).port}`;
}

const doctor = async (rules: string) => checkRedis(loadSettings({ BATON_REDIS_URL: await userWith(rules) }));

it('doctor passes it with a warning, and leaves no key', async () => {
  expect(await doctor(NEEDED_ACL)).toMatchObject([
    { status: 'ok' },
    { status: 'warning', remedy: expect.stringContaining('ElastiCache') },
  ]);
  expect(await admin.keys('*')).toEqual([]);
});

it.each(['-info', '-@scripting', 'resetchannels', '-bzpopmin', '-xadd', 'resetkeys'])(
  'doctor names the ACL to a user with %s',
  async (lack) => {
    const faults = (await doctor(`${NEEDED_ACL} ${lack}`)).filter(({ status }) => status === 'fault');
    expect(faults).toMatchObject([{ remedy: expect.stringContaining(NEEDED_ACL) }]);
    expect(await admin.keys('*')).toEqual([]);
  },
);

it('a control plane that may not run INFO names the ACL too', async () => {
  const api = await startGuardedApi({ BATON_REDIS_URL: await userWith(`${NEEDED_ACL} -info`) });
  onTestFinished(api.close);
  const answer = await api.fetch('/ready');
  expect([answer.status, await answer.text()]).toEqual([503, expect.stringContaining(NEEDED_ACL)]);
});

it('with that ACL a job runs, and every connection names its server', async () => {
  const storeUrl = pathToFileURL(dataFolder()).href;
  const cluster = new Cluster(redis, undefined, storeUrl, {
    ...QUICK_SETTINGS,
    BATON_REDIS_URL: await userWith(NEEDED_ACL),
    BATON_STORE_URL: storeUrl,
    BATON_ADMIN_TOKEN: ADMIN_TOKEN,
  });
  onTestFinished(() => cluster.stop());
  await admin.acl('LOG', 'RESET');
  await Promise.all([cluster.startServe(), cluster.startWorker()]);
  const id = await cluster.submit({
    training_script: 'print("trained"); open("output/model", "w").write("w")',
  });
  expect(await cluster.untilJob(id, 'COMPLETED')).toMatchObject({ checkpoint: { files: 1 } });
  expect(await cluster.logs(id)).toContain('trained');
  expect(await tunnelStatus(cluster)).toBe(101);
  expect([nameless, await admin.acl('LOG')]).toEqual([0, []]);
  // Bull Board asks for CLIENT LIST, and does without.
  expect((await cluster.fetch('/admin/queues/api/queues')).status).toBe(200);
});
