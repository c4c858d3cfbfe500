import { request } from 'node:http';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ROUTES } from '../../../functions/http/routes.js';
import type { Job } from '../../../shared/contracts/job.js';
import { ADMIN_TOKEN, NO_BACKENDS, tunnelStatus, withNewToken } from '../../support/access.js';
import { Api } from '../../support/api.js';
import { type Cluster, startCluster } from '../../support/cluster.js';

const ADMINS = ['admin'];
const USERS = ['admin', 'user'];
const TRUSTED_WORKERS = ['admin', 'worker'];
const WORKERS = [...TRUSTED_WORKERS, 'guest'];
const HOLDERS = [...WORKERS, 'user'];
const ANYONE = [...HOLDERS, 'nobody', 'mistyped', 'revoked'];

const ALLOWED: Record<string, string[]> = {
  'POST /jobs': USERS,
  'POST /jobs/batch': USERS,
  'GET /jobs': USERS,
  'GET /jobs/{id}': USERS,
  'DELETE /jobs/{id}': USERS,
  'POST /jobs/{id}/upload': USERS,
  'GET /jobs/{id}/artifact': USERS,
  'GET /jobs/{id}/files': USERS,
  'GET /jobs/{id}/files/{path}': USERS,
  'GET /jobs/{id}/checkpoints': USERS,
  'GET /jobs/{id}/logs': USERS,
  'GET /jobs/{id}/metrics': USERS,
  'GET /jobs/{id}/request': HOLDERS,
  'GET /jobs/{id}/project': HOLDERS,
  'GET /jobs/{id}/project/file': HOLDERS,
  'GET /jobs/{id}/project/preview': HOLDERS,
  'GET /reviews': WORKERS,
  'GET /jobs/{id}/review': WORKERS,
  'POST /jobs/{id}/approve': WORKERS,
  'POST /jobs/{id}/reject': WORKERS,
  'POST /jobs/{id}/retry': USERS,
  'POST /jobs/{id}/purge': USERS,
  'POST /jobs/{id}/channels': USERS,
  'POST /jobs/{id}/channels/{channel}': USERS,
  'PUT /blobs/{sha256}': USERS,
  'HEAD /blobs/{sha256}': USERS,
  'GET /store/usage': USERS,
  'POST /store/gc': ADMINS,
  'GET /groups/{name}': USERS,
  'GET /groups/{name}/runs': USERS,
  'GET /groups/{name}/metrics': USERS,
  'POST /groups/{name}/cancel': USERS,
  'PUT /groups/{name}/lease': USERS,
  'DELETE /groups/{name}/lease': USERS,
  'GET /workers': HOLDERS,
  'POST /workers/{id}/drain': WORKERS,
  'POST /workers/{id}/pause': WORKERS,
  'POST /workers/{id}/cordon': WORKERS,
  'POST /workers/{id}/resume': WORKERS,
  'GET /pools': USERS,
  'GET /users': USERS,
  'PUT /users/{name}': ADMINS,
  'POST /tokens': ADMINS,
  'GET /tokens': ADMINS,
  'DELETE /tokens/{id}': ADMINS,
  'POST /session': HOLDERS,
  'GET /session': HOLDERS,
  'DELETE /session': HOLDERS,
  'POST /agent/connect': WORKERS,
  'POST /agent/objects/read': WORKERS,
  'POST /agent/channels/listen': WORKERS,
  'POST /agent/{call}': WORKERS,
  'GET /install.sh': WORKERS,
  'GET /install/{sha256}': WORKERS,
  'GET /join': WORKERS,
  'POST /join/exchange': ANYONE,
  'GET /join/redis': TRUSTED_WORKERS,
  'GET /join/store': TRUSTED_WORKERS,
  'GET /join/store/object': TRUSTED_WORKERS,
  'PUT /join/store/object': TRUSTED_WORKERS,
  'GET /join/store/size': TRUSTED_WORKERS,
  'GET /join/store/objects': TRUSTED_WORKERS,
  'GET /metrics': USERS,
  'GET /counts': ADMINS,
  'GET /openapi.json': HOLDERS,
  'GET /': HOLDERS,
  'GET /assets/{file}': HOLDERS,
  'GET /health': ANYONE,
  'GET /ready': ANYONE,
};
const BULL_BOARD = [
  'GET /admin/queues',
  'GET /admin/queues/api/queues',
  'PUT /admin/queues/api/queues/dispatch/pause',
];

type Holder = Awaited<ReturnType<typeof withNewToken>>;
let cluster: Cluster;
let [alice, bob, node, otherNode] = [] as unknown as [Holder, Holder, Holder, Holder];
let callers: Record<string, Api>;

beforeAll(async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
  [alice, bob] = [await withNewToken(cluster, 'alice'), await withNewToken(cluster, 'bob')];
  [node, otherNode] = [
    await withNewToken(cluster, 'node', 'worker'),
    await withNewToken(cluster, 'other', 'worker'),
  ];
  const revoked = await withNewToken(cluster, 'former', 'admin');
  await cluster.ok('DELETE', '/tokens/former');
  const admin = await withNewToken(cluster, 'operator', 'admin');
  const mistyped = new Api(
    cluster.url,
    admin.token.replace(/.$/, (last) => (last === '0' ? '1' : '0')),
  );
  const guest = await withNewToken(cluster, 'friend', 'guest');
  callers = { admin, user: alice, worker: node, guest, nobody: new Api(cluster.url), mistyped, revoked };
});
afterAll(() => cluster?.stop());

async function statusOf(api: Api, route: string, id = 'x'): Promise<number> {
  const [method, path = ''] = route.split(' ');
  const body = route === 'POST /session' ? JSON.stringify({ token: api.token }) : undefined;
  const response = await api.fetch(path.replace(/\{\w+\}/, id), { method, body });
  await response.body?.cancel();
  return response.status;
}

async function expectOnly(allowed: string[], ask: (api: Api) => Promise<number | undefined>) {
  for (const [who, api] of Object.entries(callers)) {
    const status = (await ask(api)) ?? 0;
    const expected = allowed.includes(who) ? 'let in' : HOLDERS.includes(who) ? 403 : 401;
    expect([401, 403].includes(status) || status >= 500 ? status : 'let in', who).toBe(expected);
  }
}

describe('every route against every role', () => {
  it('has a row for each route', () => {
    const routes = ROUTES.map(({ method, path }) => `${method.toUpperCase()} ${path}`);
    expect(Object.keys(ALLOWED).sort()).toEqual(routes.sort());
  });

  it.each(Object.entries(ALLOWED))('%s', (route, allowed) =>
    expectOnly(allowed, (api) => statusOf(api, route)),
  );
  it.each(BULL_BOARD)('%s', (route) => expectOnly(ADMINS, (api) => statusOf(api, route)));

  it('the tunnel to Redis', async () => {
    await expectOnly(TRUSTED_WORKERS, tunnelStatus);
    expect(await tunnelStatus(node)).toBe(101);
  });

  it('serves a request that offers another upgrade like any other', async () => {
    const headers = { authorization: `Bearer ${alice.token}`, connection: 'upgrade', upgrade: 'h2c' };
    const status = await new Promise((resolve) => {
      request(`${cluster.url}/jobs`, { method: 'POST', headers }, (answer) =>
        resolve(answer.resume().statusCode),
      ).end(JSON.stringify({ training_script: 'pass', gpus: 64 }));
    });
    expect(status).toBe(202);
  });
});

describe('a user', () => {
  const waiting = { training_script: 'pass', gpus: 64 };
  const idsSeenBy = async (api: Api, query: string) =>
    (await api.json<{ jobs: Job[] }>('GET', `/jobs?${query}`)).jobs.map(({ job_id }) => job_id);

  it("finds no trace of another's job, which records who submitted it", async () => {
    const id = await alice.submit({ ...waiting, name: 'private', group: 'hers' });
    for (const [route, allowed] of Object.entries(ALLOWED)) {
      if (route.includes('/jobs/{id}') && allowed.includes('user'))
        expect(await statusOf(bob, `${route}?path=train.py`, id), route).toBe(404);
    }
    for (const query of ['', 'group=hers', 'q=private', `id_prefix=${id}`, 'state=QUEUED']) {
      expect(await idsSeenBy(bob, query), query).not.toContain(id);
      expect(await idsSeenBy(alice, query), query).toContain(id);
    }
    await expect(bob.submit({ ...waiting, depends_on: [id] })).rejects.toThrow(/400.*unknown job/);
    expect(await cluster.job(id)).toMatchObject({ submitted_by: 'alice', state: 'QUEUED' });
  });

  it('has groups and idempotency keys of their own', async () => {
    const init = {
      method: 'POST',
      headers: { 'idempotency-key': 'same' },
      body: JSON.stringify({ ...waiting, group: 'sweep' }),
    };
    const submitAs = async (api: Api) => ((await (await api.fetch('/jobs', init)).json()) as Job).job_id;
    const [hers, his] = [await submitAs(alice), await submitAs(bob)];
    expect(his).not.toBe(hers);
    expect(await submitAs(alice)).toBe(hers);

    expect(await statusOf(bob, 'POST /groups/sweep/cancel?owner=alice')).toBe(403);
    await bob.ok('POST', '/groups/sweep/cancel');
    await bob.untilJob(his, 'CANCELLED');
    expect((await alice.job(hers)).state).toBe('QUEUED');
  });
});

it("a worker's token reviews and commands only the node that joined with it", async () => {
  const args = ['--join', cluster.url, '--require-approval'];
  await cluster.startWorker({ id: 'desk', args, env: { ...NO_BACKENDS, BATON_TOKEN: node.token } });
  const id = await alice.submit('print("approved")');
  await alice.untilJob(id, 'PENDING_REVIEW');

  expect(await otherNode.workers()).toEqual([]);
  for (const route of ['GET /jobs/{id}/request', 'POST /jobs/{id}/approve', 'POST /jobs/{id}/reject'])
    expect(await statusOf(otherNode, route, id), route).toBe(403);
  expect(await statusOf(otherNode, 'POST /workers/desk/pause')).toBe(403);

  expect(await statusOf(node, 'GET /jobs/{id}/request', id)).toBe(200);
  await node.ok('POST', `/jobs/${id}/approve`);
  await alice.untilJob(id, 'COMPLETED');
  expect(await statusOf(node, 'GET /jobs/{id}/request', id)).toBe(403);
  await node.ok('POST', '/workers/desk/pause');
  expect(await node.workers()).toMatchObject([{ worker_id: 'desk', state: 'paused' }]);
});
