import { readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { ADMIN_TOKEN, withNewToken } from '../../support/access.js';
import { Api } from '../../support/api.js';
import { runBaton } from '../../support/baton.js';
import { startGuardedApi } from '../../support/guarded-api.js';
import { startRedis, type TestRedis } from '../../support/servers.js';
import { until } from '../../support/until.js';

let redis: TestRedis;
let admin: Awaited<ReturnType<typeof startGuardedApi>>;
let replica: typeof admin;
let storeDir: string;

beforeAll(async () => {
  redis = await startRedis();
  admin = await startGuardedApi({ BATON_REDIS_URL: redis.url });
  replica = await startGuardedApi({ BATON_REDIS_URL: redis.url, BATON_STORE_URL: admin.storeUrl });
  storeDir = fileURLToPath(admin.storeUrl);
});
afterAll(async () => {
  await Promise.all([admin?.close(), replica?.close()]);
  await redis?.stop();
});

const statusAt = async ({ url }: Api, token: string) => (await new Api(url, token).fetch('/session')).status;
const untilRebuilt = () => until(() => replica.ok('GET', '/ready'), 'Redis to be rebuilt');

describe('tokens', () => {
  it('are made, listed and revoked from the command line, and stored only as hashes', async () => {
    const cli = (...args: string[]) =>
      runBaton(['tokens', ...args], { env: { BATON_URL: admin.url, BATON_TOKEN: ADMIN_TOKEN } });
    const token = (await cli('create', 'laptop')).stdout.trim();
    expect(await new Api(replica.url, token).json('GET', '/session')).toEqual({
      authentication: true,
      role: 'user',
      name: 'laptop',
    });
    const listing = (await cli('ls')).stdout;
    expect(listing).toMatch(/laptop +user/);
    const stored = readdirSync(join(storeDir, 'tokens')).map((name) =>
      readFileSync(join(storeDir, 'tokens', name)),
    );
    expect(stored.join()).toContain('laptop');
    expect(listing + stored.join()).not.toContain(token.slice(-48));

    expect((await cli('revoke', 'laptop')).code).toBe(0);
    expect(await statusAt(replica, token)).toBe(401);
    expect(await admin.json('GET', '/tokens')).toEqual({ tokens: [] });
  });

  it("have one name each, and a replacement takes over the name's jobs", async () => {
    const first = await withNewToken(admin, 'rotated');
    const id = await first.submit('pass');
    await expect(withNewToken(admin, 'rotated')).rejects.toThrow(/409.*name_taken/);
    await expect(withNewToken(admin, 'two\nlines')).rejects.toThrow(/400.*name must be/);
    await admin.ok('DELETE', `/tokens/${first.token_id}`);
    await expect(admin.ok('DELETE', `/tokens/${first.token_id}`)).rejects.toThrow(/404/);
    expect((await (await withNewToken(admin, 'rotated')).job(id)).submitted_by).toBe('rotated');
  });

  it('end the log streams that they opened', async () => {
    const reader = await withNewToken(admin, 'reader');
    const stream = await new Api(replica.url, reader.token).ok(
      'GET',
      `/jobs/${await reader.submit('pass')}/logs`,
    );
    await admin.ok('DELETE', '/tokens/reader');
    await expect(stream.text()).rejects.toThrow();
  });

  it('stay valid, or revoked, while Redis is away and after it is wiped', async () => {
    const [kept, revoked] = [await withNewToken(admin, 'kept'), await withNewToken(admin, 'revoked')];
    const [revokedToo, seen] = [await withNewToken(admin, 'revoked-too'), [] as number[]];
    for (const { token } of [kept, revoked, revokedToo]) seen.push(await statusAt(replica, token));
    expect(seen).toEqual([200, 200, 200]);
    for (const { name } of [revoked, revokedToo]) await admin.ok('DELETE', `/tokens/${name}`);

    await redis.kill();
    expect([await statusAt(replica, kept.token), await statusAt(replica, revoked.token)]).toEqual([200, 401]);
    await redis.restart({ wipe: true });
    await untilRebuilt();
    expect([await statusAt(replica, kept.token), await statusAt(replica, revokedToo.token)]).toEqual([
      200, 401,
    ]);
  });

  it('are not judged by a Redis that missed their revocation and is not yet rebuilt', async () => {
    const { token } = await withNewToken(admin, 'missed');
    expect(await statusAt(replica, token)).toBe(200);
    await admin.ok('DELETE', '/tokens/missed');

    // What a lagging replica looks like after its promotion. Without its store, no rebuild can finish.
    renameSync(storeDir, `${storeDir}-away`);
    const client = new Redis(redis.url);
    await client.multi().del('baton:tokens:revoked').hset('baton:ledger', 'run_id', 'another').exec();
    client.disconnect();
    expect(await statusAt(replica, token)).toBe(503);
    renameSync(`${storeDir}-away`, storeDir);
    expect(await statusAt(replica, token)).toBe(401);
    await untilRebuilt();
  });

  it('go on working beside a damaged record', async () => {
    const [damaged, whole] = [await withNewToken(admin, 'damaged'), await withNewToken(admin, 'whole')];
    writeFileSync(join(storeDir, 'tokens', `${damaged.token_id}.created.json`), '{');
    expect([await statusAt(replica, damaged.token), await statusAt(replica, whole.token)]).toEqual([
      401, 200,
    ]);
    expect(JSON.stringify(await admin.json('GET', '/tokens'))).toContain('whole');
  });

  it('cannot be made while authentication is off', async () => {
    const env = { BATON_REDIS_URL: redis.url, BATON_STORE_URL: admin.storeUrl, BATON_ADMIN_TOKEN: undefined };
    const open = await startGuardedApi(env);
    onTestFinished(open.close);
    expect(await open.json('GET', '/session')).toEqual({ authentication: false, role: 'admin', name: null });
    await expect(withNewToken(open, 'early')).rejects.toThrow(/409.*BATON_ADMIN_TOKEN/);
  });
});

describe('a session', () => {
  async function signIn(token: string) {
    const [setCookie = ''] = (
      await new Api(admin.url).ok('POST', '/session', { token })
    ).headers.getSetCookie();
    return { setCookie, cookie: setCookie.split(';')[0] as string };
  }
  const ask = (cookie: string, path = '/session', init: RequestInit = {}) =>
    fetch(replica.url + path, { ...init, headers: { cookie: `theme=dark; ${cookie}`, ...init.headers } });

  it('works on every replica, with the rights of its token and for as long', async () => {
    const { token } = await withNewToken(admin, 'visitor');
    const { cookie, setCookie } = await signIn(` ${token}\r\n`);
    expect(setCookie).toMatch(/; HttpOnly; SameSite=Strict$/);
    expect(setCookie).not.toContain(token.slice(-48));
    expect(await (await ask(cookie)).json()).toMatchObject({ role: 'user', name: 'visitor' });
    expect((await ask(cookie, '/tokens')).status).toBe(403);
    expect((await ask(cookie.replace(/=1\.\w+/, '=1.admin'))).status).toBe(401);
    await admin.ok('DELETE', '/tokens/visitor');
    expect((await ask(cookie)).status).toBe(401);
  });

  it("is of no use to another site's page, and ends after 30 days", async () => {
    const { cookie } = await signIn(ADMIN_TOKEN);
    const post = (origin: string) =>
      ask(cookie, '/jobs', { method: 'POST', body: '{"training_script":"pass"}', headers: { origin } });
    expect((await post('http://127.0.0.1:1')).status).toBe(403);
    expect((await post(replica.url)).status).toBe(202);

    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 31 * 86_400_000);
    onTestFinished(() => clock.mockRestore());
    expect((await ask(cookie)).status).toBe(401);
  });
});
