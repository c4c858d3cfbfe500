import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { SILENCE_WARNING, UNAVAILABLE } from '../../../shared/contracts/states.js';
import type { UserList } from '../../../shared/contracts/user.js';
import type { WorkerList } from '../../../shared/contracts/worker.js';
import { ADMIN_TOKEN, withNewToken } from '../../support/access.js';
import type { Api } from '../../support/api.js';
import { hasBrowser, openPage, signIn, startBrowser } from '../../support/browser.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { FACTS, linkTo, ProtocolWorker } from '../../support/protocol-worker.js';

const WAITS = { training_script: 'pass', gpus: 8 };

let cluster: Cluster;
let [alice, bob, friend]: Api[] = [];
const simulated: ProtocolWorker[] = [];

async function simulate(id: string, offer = {}, api = cluster as Api): Promise<ProtocolWorker> {
  const worker = await new ProtocolWorker(linkTo(api), id, { labels: { id }, ...offer }).start();
  simulated.push(worker);
  return worker;
}

const fleetOf = (api: Api) => api.json<Required<WorkerList>>('GET', '/workers?lost=true&activity=true');
const printed = async (...args: string[]) => (await cluster.cli(args)).stdout;

beforeAll(async () => {
  cluster = await startCluster({ workers: 0, env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN } });
  [alice, bob] = await Promise.all(['alice', 'bob'].map((name) => withNewToken(cluster, name)));
  friend = await withNewToken(cluster, 'friend', 'guest');
});
afterAll(async () => {
  for (const worker of simulated) worker.hangUp();
  await cluster?.stop();
});

describe("an admin and colleagues' groups", () => {
  const states = (...ids: string[]) => Promise.all(ids.map(async (id) => (await cluster.job(id)).state));

  test('the only group of a name is cancelled and awaited, and lists show its owner', async () => {
    const id = await alice.submit({ ...WAITS, group: 'solo' });
    expect(await printed('cancel', '--group', 'solo')).toBe("Cancelled 1 job of alice's solo\n");
    expect(await printed('wait', '--group', 'solo')).toMatch(new RegExp(`OWNER.*\n${id} +CANCELLED +alice `));
  });

  test('of several, none is guessed', async () => {
    const ids = await Promise.all([alice, bob].map((user) => user.submit({ ...WAITS, group: 'sweep' })));
    const refused = await cluster.cli(['cancel', '--group', 'sweep']);
    expect(refused.code).toBe(1);
    expect(refused.stderr).toMatch(/--owner alice +1 job, 1 unfinished\n +--owner bob /);
    expect(await printed('ls', '--owner', 'bob')).toMatch(
      new RegExp(`^ID.*\n${ids[1]} .* #\\d in the queue.*\n$`),
    );
    const cancelled = await printed('cancel', '--group', 'sweep', '--owner', 'bob', '--json');
    expect([JSON.parse(cancelled), await states(...ids)]).toEqual([
      { job_ids: [ids[1]] },
      ['QUEUED', 'CANCELLED'],
    ]);
  });

  test("the admin's own comes first, and another admin can name it", async () => {
    const submitBoth = () =>
      Promise.all([cluster, alice].map((user) => user.submit({ ...WAITS, group: 'both' })));
    const ids = await submitBoth();
    expect(await cluster.cli(['cancel', '--group', 'both'])).toMatchObject({
      stdout: 'Cancelled 1 job of both\n',
      stderr: expect.stringContaining('--owner alice'),
    });
    expect(await states(...ids)).toEqual(['CANCELLED', 'QUEUED']);

    const later = await submitBoth();
    const { token } = await withNewToken(cluster, 'carol', 'admin');
    await cluster.cli(['cancel', '--group', 'both', '--owner', '-'], { env: { BATON_TOKEN: token } });
    expect(await states(...later)).toEqual(['CANCELLED', 'QUEUED']);
  });

  test.each(['GET /jobs?owner=alice', 'GET /jobs?owner=-', 'POST /groups/both/cancel?owner=-'])(
    'a user is refused %s',
    async (call) => {
      const [method, path] = call.split(' ');
      expect((await bob.fetch(path, { method })).status).toBe(403);
    },
  );
});

describe.skipIf(!hasBrowser())('the pages of a shared cluster', () => {
  let browser: Browser;
  let page: Page;
  let faults: string[];
  /** What the page has asked the API to change. */
  const changes: string[] = [];

  const card = (name: string) => page.getByRole('region', { name, exact: true });
  const button = (name: string, within: Page | Locator = page) =>
    within.getByRole('button', { name, exact: true });

  /** The second click comes once the page has changed under the pointer. */
  async function doubleClick(target: Locator, changed: Locator): Promise<void> {
    await target.click();
    await changed.waitFor();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  }

  beforeAll(async () => {
    browser = await startBrowser();
    ({ page, faults } = await openPage(browser, cluster.url));
    await signIn(page, ADMIN_TOKEN, '/#/workers');
    page.on('request', (request) => {
      if (request.method() !== 'GET') changes.push(request.url().split('/').at(-1));
    });
  });
  afterEach(() => {
    changes.length = 0;
    expect(faults.splice(0)).toEqual([]);
  });
  afterAll(() => browser?.close());

  test('a killed worker shows as lost, but not to a stranger', async () => {
    await (await cluster.startWorker({ id: 'spot' })).kill();
    await card('Lost workers')
      .getByText(/spot\s*Lost\s*last seen .*(ago|now)/)
      .waitFor();
    expect(await printed('workers')).toMatch(/^spot +lost .* ago$/m);
    expect(JSON.parse(await printed('workers', '--json'))).toMatchObject({
      workers: [],
      lost: [{ worker_id: 'spot' }],
    });
    expect([(await fleetOf(alice)).lost.length, (await fleetOf(friend)).lost]).toEqual([1, []]);
  });

  test('a double click is one action, whatever then lies under the pointer', async () => {
    await simulate('desk');
    await page.reload();
    await doubleClick(button('Cordon'), button('Resume'));
    await doubleClick(button('Pause'), card('desk').getByText('Paused'));
    // Keys and taps are not counted by the browser.
    await button('Resume').click({ trial: true });
    await button('Resume').evaluate((resume: HTMLElement) => [resume.click(), resume.click()]);
    await card('desk').getByText('Idle').waitFor();

    const id = await cluster.submit(WAITS);
    await page.goto(`/#/jobs/${id}`);
    await page.getByText('Place in the queue').waitFor();
    await button('Cancel job').click();
    await doubleClick(button('Cancel job', page.getByRole('dialog')), button('Retry'));
    await doubleClick(button('Retry'), button('Cancel job'));
    await button('Cancel job').click({ trial: true });
    expect(changes).toEqual(['cordon', 'pause', 'resume', id, 'retry']);
    expect(await page.locator('dialog, [role=alert]').count()).toBe(0);
  });

  test('buttons rest without a break until the whole page has been read again', async () => {
    await page.goto('/#/workers');
    await button('Pause').click({ trial: true });
    let answer = () => {};
    const slow = new Promise<void>((resolve) => {
      answer = resolve;
    });
    await page.route('**/reviews', (route) => slow.then(() => route.continue()));
    await button('Pause').click();
    await button('Resume').waitFor();
    // The page's timers fire in order, so one that the click started has run out by then.
    await page.evaluate(() => new Promise((over) => setTimeout(over, 600)));
    expect(await button('Resume').isDisabled()).toBe(true);
    answer();
    await button('Resume').click();
    await card('desk').getByText('Idle').waitFor();
  });

  test("a silent job stands out, and Pause says what it would lose, also to its machine's owner", async () => {
    const worker = await simulate('home', {}, friend);
    const id = await alice.submit({
      training_script: 'pass',
      worker_labels: { id: 'home' },
      allow_guests: true,
    });
    const task = await worker.take(id);
    await worker.beat([
      { ...task, facts: { ...FACTS, output_ms_ago: 0, warnings: [`${SILENCE_WARNING} 40 min <b>`] } },
    ]);
    const seen = await Promise.all([friend, alice, bob].map(async (api) => (await fleetOf(api)).activity));
    expect(seen).toMatchObject([[{ job_id: id, silent: true }], [{ job_id: id }], []]);

    await page.goto('/#/jobs?owner=alice&state=RUNNING');
    await page
      .getByRole('row', { name: /Running.*silent.*alice.*40 min <b>/ })
      .getByText(id)
      .click();
    await page.getByText(`baton stack ${id}`).waitFor();
    await page.locator('.summary').getByText('Last output').waitFor();
    await page.goto('/#/workers');
    await card('home')
      .getByText(/last output .*Silent/)
      .waitFor();
    await button('Pause', card('home')).click();
    await page
      .getByRole('dialog')
      .getByText(/\d s of work would be lost/)
      .waitFor();
    await button('Go back').click();
    expect(changes).toEqual([]);
    expect(await printed('status', id)).toMatch(
      /RUNNING on home, but silent\n.*Last output .*40 min.*baton stack/s,
    );
    expect((await cluster.cli(['workers', 'pause', 'home'])).stderr).toMatch(/\d s of work would be lost/);
  });

  test("a desktop in its owner's use is unavailable, and not at fault", async () => {
    await simulate('office', { problem: `${UNAVAILABLE}: somebody is at it` });
    await page.reload();
    await card('office').getByText('Unavailable', { exact: true }).waitFor();
    expect(await card('office').locator('.bad').count()).toBe(0);
  });

  test("an admin edits a user's limits, which every user can read", async () => {
    await cluster.ok('PUT', '/users/alice', { max_running: 3, notify_url: 'http://127.0.0.1:1/secret-path' });
    const row = page.getByRole('row', { name: /alice/ });
    await page.getByRole('link', { name: 'Users' }).click();
    await button('Edit', row).click();
    await page.getByLabel('Guaranteed GPUs').fill('4');
    await page.getByLabel('Most GPUs').fill('2');
    await page.getByLabel('Most jobs').fill('');
    await button('Save').click();
    await page.getByRole('dialog').getByText('cannot be more than').waitFor();
    await page.getByLabel('Most GPUs').fill('6');
    const [sent] = await Promise.all([page.waitForRequest(/users\/alice/), button('Save').click()]);
    expect(sent.postDataJSON()).toEqual({ guaranteed_gpus: 4, max_gpus: 6, max_running: null });
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    expect((await cluster.json<UserList>('GET', '/users')).users).toContainEqual(
      expect.objectContaining({ name: 'alice', guaranteed_gpus: 4, max_running: null }),
    );

    await page.setViewportSize({ width: 360, height: 700 });
    await signIn(page, bob.token, '/#/users?q=ALI');
    await row.getByText(/4 guaranteed · 1 running.*at most 6 GPUs/).waitFor();
    expect(await page.getByRole('rowheader').allTextContents()).toEqual(['alice']);
    expect(await page.getByRole('button').allTextContents()).toEqual(['Sign out']);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  });
});
