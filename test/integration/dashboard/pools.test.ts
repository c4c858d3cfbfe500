// What the command line, the client and the dashboard show of pools.
import { createServer } from 'node:http';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../../../infra/local/ports.js';
import { Baton } from '../../../shared/client/baton.js';
import type { Pool } from '../../../shared/contracts/pool.js';
import { ADMIN_TOKEN, withNewToken } from '../../support/access.js';
import { runBaton } from '../../support/baton.js';
import { hasBrowser, openPage, signIn, startBrowser } from '../../support/browser.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { LocalPools } from '../../support/local-pool.js';
import { until } from '../../support/until.js';
import { listening } from '../../support/web-proxy.js';

const MARKUP = '<b>no capacity</b> &amp; <img src="x">';

let cluster: Cluster;
let local: LocalPools;
let user: string;
let [broken, queued, spot]: Pool[] = [];

beforeAll(async () => {
  const { port } = await reservePort();
  local = new LocalPools(
    [
      {
        name: 'broken',
        min: 1,
        start: `printf '\\033[31m%s\\033[0m\\nask later\\n' '${MARKUP}' >&2; exit 3`,
      },
      {
        ...{
          name: 'queued',
          min: 1,
          start: 'echo "$BATON_WORKER_ID" >> queue',
          list: 'touch queue; cat queue',
        },
        offers: { gpus: 2, vram_gb: 24, ram_gb: 64, labels: { site: '<i>cloud</i>' }, mounts: ['/data'] },
      },
      { name: 'spot', min: 1 },
    ],
    { joinUrl: `http://127.0.0.1:${port}`, workers: true },
  );
  const env = { BATON_POOLS_FILE: local.file, BATON_ADMIN_TOKEN: ADMIN_TOKEN };
  cluster = await startCluster({ serves: 0, workers: 0, joined: false, env });
  await cluster.startServe({ port });
  user = (await withNewToken(cluster, 'alice')).token;
  const client = new Baton({ url: cluster.url, token: user });
  await until(async () => {
    [broken, queued, spot] = await client.pools();
    return broken.problem && queued.starting === 1 && spot.running === 1;
  }, 'one pool to fail, one to wait and one to run');
});
afterAll(async () => {
  await cluster?.stop();
  local?.killWorkers();
});

const printed = async (...args: string[]) => (await cluster.cli([...args, '--token', user])).stdout;

test("baton pools shows a user the counts, offers and machines, and a failing start's words", async () => {
  const shown = (await printed('pools', '--machines')).replace(/ {2,}/g, '|');
  expect(shown).toMatch(
    /^queued\|1\|1\|0\|(0\|)?1\|2\|2 GPUs of 24 GiB, 64 GiB RAM, 2 slots, site=<i>cloud<\/i>, \/data$/m,
  );
  expect(shown).toMatch(/^spot\|1\|0\|1\|/m);
  expect(shown).toContain(`\n${queued.machines[0].worker_id}|queued|starting|`);
  expect(shown).toContain(`\nbroken: start exited with 3: ${MARKUP}\n|ask later\n`);
  expect(JSON.parse(await printed('pools', '--json')).pools.slice(1)).toEqual([queued, spot]);
});

test('baton workers names the pool of a launched worker', async () => {
  expect(await printed('workers')).toMatch(
    new RegExp(`STATE +POOL .*\n${spot.machines[0].worker_id} +idle +spot `),
  );
});

test.skipIf(!hasBrowser())("the workers page shows the same, with a command's words as text", async () => {
  const browser = await startBrowser();
  onTestFinished(() => browser.close());
  const { page, faults } = await openPage(browser, cluster.url, { viewport: { width: 360, height: 800 } });
  await signIn(page, user, '/#/workers');
  const pools = page.getByRole('region', { name: 'Pools', exact: true });
  const row = (name: string) => pools.getByRole('listitem', { name, exact: true });

  expect(await row('broken').locator('pre').innerText()).toBe(`start exited with 3: ${MARKUP}\nask later`);
  const waiting = await row('queued').innerText();
  expect(waiting).toContain('1 wanted · 1 starting · 0 running');
  expect(waiting).toContain('2 GPUs of 24 GiB · 64 GiB RAM · 2 slots · site=<i>cloud</i> · /data');
  expect(waiting).toContain(`Starting\n${queued.machines[0].worker_id}`);
  expect(await page.getByRole('region', { name: spot.machines[0].worker_id }).innerText()).toContain(
    'Pool\nspot',
  );
  expect(await pools.locator('b, i, img').count()).toBe(0);
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  expect(faults).toEqual([]);
});

/** Runs `baton pools` against a head that gives this answer. */
async function shownFor(status: number, answer: object) {
  const head = await listening(
    createServer((_, response) => {
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(answer));
    }),
  );
  onTestFinished(() => void head.close().closeAllConnections());
  return runBaton(['pools', '--url', `http://127.0.0.1:${head.port}`]);
}

test('it counts lost machines, says when a pool tries again, and lets nothing act on the terminal', async () => {
  const { stdout } = await shownFor(200, {
    pools: [
      {
        ...spot,
        machines: [{ ...spot.machines[0], state: 'lost' }],
        problem: '\x1b[2J\x1b]0;title\x07first\rsecond\x08\x9b',
        retry_at: new Date(Date.now() + 30 * 3_600_000).toISOString(),
      },
    ],
  });
  expect(stdout).toMatch(/RUNNING +LOST +MIN/);
  expect(stdout.split('\n\n')[1]).toBe('spot: first\n  second\n  It may try again in 30 h.\n');
});

test('it says what to do when there are no pools, or the head is too old for them', async () => {
  expect(await shownFor(200, { pools: [] })).toEqual({
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('set BATON_POOLS_FILE'),
  });
  expect(await shownFor(404, { error: { code: 'not_found', message: 'No such route.' } })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('too old to have pools'),
  });
});
