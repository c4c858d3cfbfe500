import { join } from 'node:path';
import { Redis } from 'ioredis';
import { expect, it, onTestFinished } from 'vitest';
import { reservePort } from '../../../infra/local/ports.js';
import { REDIS } from '../../../infra/local/tools/tool.js';
import { loadSettings } from '../../../shared/config/settings.js';
import { silentLog, tunnelStatus, withNewToken } from '../../support/access.js';
import { JoinLink } from '../../support/first-release-link.js';
import { connectRedisThrough } from '../../support/first-release-tunnel.js';
import { startGuardedApi } from '../../support/guarded-api.js';
import { startRedis } from '../../support/servers.js';
import { tempFolder } from '../../support/temp-folder.js';
import { TestProcess } from '../../support/test-process.js';
import { toolPath } from '../../support/tools.js';
import { until } from '../../support/until.js';

async function redisWith(...args: string[]) {
  const redis = await startRedis({ args });
  onTestFinished(redis.stop);
  return redis;
}

function clientOf(url: string) {
  const client = new Redis(url);
  onTestFinished(() => client.disconnect());
  return client.on('error', () => {});
}

async function tunnelTo(redisUrl: string) {
  const admin = await startGuardedApi({ BATON_REDIS_URL: redisUrl });
  onTestFinished(admin.close);
  const node = await withNewToken(admin, 'node', 'worker');
  const link = new JoinLink(admin.url, node.token, loadSettings({}));
  const tunnel = connectRedisThrough(link, silentLog);
  onTestFinished(() => tunnel.disconnect());
  await until(() => tunnel.ping(), 'the tunnel');
  return { admin, node, link, tunnel };
}

it("logs in to the API's own database, outlasts an outage, and closes when its token is revoked", async () => {
  const redis = await redisWith(...'--user default off --user baton on >p@ss ~* &* +@all'.split(' '));
  const url = `redis://baton:p%40ss@127.0.0.1:${redis.port}/3`;
  const { admin, node, link, tunnel } = await tunnelTo(url);
  const large = Buffer.alloc(2 ** 22, 'x');
  await tunnel.set('through', large);
  expect((await clientOf(url).getBuffer('through'))?.equals(large)).toBe(true);

  await redis.kill();
  expect(await tunnelStatus(node)).toBe(503);
  await redis.restart();
  await until(() => tunnel.exists('through'), 'the tunnel to return');

  await until(() => admin.ok('DELETE', '/tokens/node'), 'the revocation');
  await until(() => link.revoked.aborted, 'the worker to learn of it');
  await expect(tunnel.ping()).rejects.toThrow();
});

it('ends its connection to Redis as soon as the worker is gone', async () => {
  const { url } = await redisWith();
  const [{ tunnel }, observer] = [await tunnelTo(url), clientOf(url)];
  const listeners = async () => (await observer.pubsub('NUMSUB', 'alive'))[1];
  await tunnel.subscribe('alive');
  expect(await listeners()).toBe(1);
  tunnel.disconnect();
  await until(async () => (await listeners()) === 0, 'the subscription to end');
});

it('follows a Sentinel failover', async () => {
  const master = await redisWith('--repl-diskless-sync-delay', '0');
  const replica = await redisWith('--replicaof', '127.0.0.1', String(master.port));
  await until(() => replica.output.includes('Finished with success'), 'the replica to catch up');
  const { port } = await reservePort();
  const config = `bind 127.0.0.1\nport ${port}\nsentinel monitor main 127.0.0.1 ${master.port} 1\n`;
  const cwd = tempFolder({ 'sentinel.conf': config });
  const sentinel = new TestProcess(
    'sentinel',
    [await toolPath(REDIS), join(cwd, 'sentinel.conf'), '--sentinel'],
    {
      cwd,
      env: { LC_ALL: 'C' },
    },
  );
  onTestFinished(async () => void (await sentinel.kill()));
  await sentinel.untilOutput(/\+slave/);

  const { tunnel } = await tunnelTo(`redis+sentinel://127.0.0.1:${port}/main`);
  // ioredis lets INFO through while it is still connecting, when it would refuse a write.
  const reaches = async (wanted: number) =>
    tunnel.status === 'ready' && (await tunnel.info('server')).includes(`tcp_port:${wanted}\r`);
  expect(await reaches(master.port)).toBe(true);
  const control = clientOf(`redis://127.0.0.1:${port}`);
  await until(() => control.call('SENTINEL', 'FAILOVER', 'main'), 'a failover to begin');
  await until(() => reaches(replica.port), 'the tunnel to reach the new master');
  expect(await tunnel.set('written', 'there')).toBe('OK');
});
