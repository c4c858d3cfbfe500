import type { Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { hasBrowser, pointAt, signIn } from '../../support/browser.js';
import type { Cluster } from '../../support/cluster.js';
import { crashInThirdSave } from '../../support/crashed-job.js';
import { fakeGpus } from '../../support/fake-gpus.js';
import { Gate } from '../../support/scripts.js';
import { until } from '../../support/until.js';
import { findersOn, startDashboard } from './support.js';

const TOKEN = 'the-admin-token-of-the-dashboard-test';
const HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b>';

let cluster: Cluster;
let page: Page;
let faults: string[];
let stop: (() => Promise<unknown>) | undefined;

const { sees, button, link } = findersOn(() => page);
const showsState = (state: string) => sees(state, '.heading .badge');
const names = () => page.locator('.jobs .name').allTextContents();
const listsOnly = (...wanted: string[]) =>
  until(async () => String(await names()) === String(wanted), `the list to be ${wanted}`);

async function confirm(action: string) {
  await button(action).click();
  await page.getByRole('dialog').getByRole('button', { name: action }).click();
}

// The tests share one cluster and run in order.
describe.skipIf(!hasBrowser())('the dashboard', () => {
  beforeAll(async () => {
    ({ cluster, page, faults, stop } = await startDashboard(TOKEN));
  });
  beforeEach(() => void faults.splice(0));
  afterEach(() => expect(faults).toEqual([]));
  afterAll(() => stop?.());

  test('pages, searches and filters jobs', async () => {
    const all = Array.from({ length: 102 }, (_, index) => `trial-${index}`);
    const ids = await cluster.submitBatch(
      all.map((name, index) => ({
        name,
        group: index === 7 ? 'a&b #1' : null,
        training_script: 'pass',
        gpus: 8,
      })),
    );
    await cluster.ok('DELETE', `/jobs/${ids[3]}`);
    const newestFirst = all.toReversed();
    await link('Jobs').click();
    await listsOnly(...newestFirst.slice(0, 50));
    await link('Older').click();
    await listsOnly(...newestFirst.slice(50, 100));
    await link('Older').click();
    await listsOnly('trial-1', 'trial-0');
    await link('Newer').click();
    await listsOnly(...newestFirst.slice(50, 100));

    // Both ways back from a job lead to the same page of the list, scrolled as it was.
    await link('trial-10').scrollIntoViewIfNeeded();
    const place = () => page.evaluate(() => `${location.hash} ${scrollY}`);
    const left = await place();
    expect(left).toMatch(/cursor=.* [1-9]\d\d+$/);
    for (const goBack of [() => page.goBack(), () => link('Jobs').click()]) {
      await link('trial-10').click();
      await showsState('Queued');
      await goBack();
      await listsOnly(...newestFirst.slice(50, 100));
      expect(await place()).toBe(left);
    }

    await link('a&b #1').click();
    await link('List jobs').click();
    await listsOnly('trial-7');
    await link(/^Group: a&b #1/).click();
    await link(/^Cancelled ?1$/).click();
    await listsOnly('trial-3');
    await link(/^All ?102$/).click();
    await page.keyboard.press('/');
    await page.keyboard.type('TRIAL-10');
    await listsOnly('trial-101', 'trial-100', 'trial-10');

    // A search starts a moment after the last key, and must keep a state that was chosen meanwhile.
    await page.getByLabel('Search jobs').evaluate((box: HTMLInputElement) => {
      box.value = 'trial-3';
      box.dispatchEvent(new Event('input'));
      document.querySelector<HTMLElement>('.tabs [href*=CANCELLED]').click();
    });
    await page.waitForURL(/q=trial-3/);
    expect(page.url()).toContain('state=CANCELLED');
    await listsOnly('trial-3');
  });

  test('cancels and retries a job, and shows why it waits', async () => {
    await page.goto(`/#/jobs/${await cluster.submit({ training_script: 'pass', gpus: 8 })}`);
    await button('Cancel job').press('Enter');
    await button('Go back').press('Escape');
    await sees(/worker/, '.note');
    await confirm('Cancel job');
    await showsState('Cancelled');
    await button('Retry').click();
    await showsState('Queued');
  });

  test('says what a crash left, and marks the current checkpoint, also after a retry from an older one', async () => {
    const worker = await cluster.startWorker({ id: 'crashing' });
    const { id, older, newer } = await crashInThirdSave(cluster);
    await worker.terminate();
    const row = (checkpoint: string) => page.locator('.checkpoints li', { hasText: checkpoint });
    await page.goto(`/#/jobs/${id}`);
    await sees(new RegExp(`what a crash left.*last whole checkpoint is ${newer}`), '.note');
    expect(await link('Download that one').getAttribute('href')).toContain(newer);
    await row(newer).getByText('Current').waitFor();
    await page.getByLabel('Checkpoint', { exact: true }).selectOption(older);
    await sees('7 B', '.files');
    expect(await link('model').getAttribute('href')).toBe(`jobs/${id}/files/model?checkpoint=${older}`);

    await row(older).getByRole('button', { name: 'Retry from here' }).click();
    await row(older).getByText('Current').waitFor();
    expect(await page.locator('.checkpoints .badge').count()).toBe(1);
    await cluster.ok('DELETE', `/jobs/${id}`);
  });

  test('follows a job across a lost worker, with repeated steps counted once', async () => {
    await Promise.all([cluster.startWorker(), cluster.startWorker()]);
    const id = await cluster.submit({
      checkpoint_mode: 'explicit',
      training_script: `
import os, time
resumed = "BATON_RESUMED" in os.environ
for step in range(4, 9) if resumed else range(1, 7):
    print({"step": step, "loss": (1 if resumed else 50) / step})
    if step == 3:
        open(os.environ["OUTPUT_DIR"] + "/step", "w").close()
        open(os.environ["BATON_COMMIT_FILE"], "w").close()
time.sleep(0 if resumed else 600)
`,
    });
    await page.goto(`/#/jobs/${id}`);
    await sees('at step 6');
    const { worker_id, checkpoint } = await cluster.untilJob(id, (job) => job.checkpoint);
    // The script is known to have run until its worker's last heartbeat.
    const hasRunOn = async () =>
      (await cluster.workers()).every((each) => each.last_heartbeat_at > checkpoint.created_at);
    await until(hasRunOn, 'a heartbeat');
    await cluster.worker(worker_id).kill();

    await showsState('Completed');
    await sees('at step 8');
    expect(await page.locator('.chart strong').textContent()).toBe('0.125');
    await sees('attempt 2', '.chart');
    await pointAt(page.locator('.plot-area'), 4 / 7, 0.8);
    await sees('10at step 5, done again', '.chart');
    await pointAt(page.locator('.plot-area'), 4 / 7, 0.97);
    await sees('0.2at step 5', '.chart');
    expect(await page.locator('.attempts .badge').allTextContents()).toEqual(['Lost', 'Completed']);
    expect(await page.locator('.track').first().locator('.saved, .unsaved, .failure').count()).toBe(3);
    await sees(/unsaved, .* to recover/);

    const [download] = await Promise.all([page.waitForEvent('download'), link('Download output').click()]);
    expect([download.suggestedFilename(), await download.failure()]).toEqual([`${id}.tar.gz`, null]);
  });

  test('shows a start-over with its remedy, and offers the strays', async () => {
    const id = await cluster.submit({
      test_resume: true,
      training_script: `
import os, time
resumed = "BATON_RESUMED" in os.environ
for path in ["output/last.pt", "best.pt"] if resumed else ["output/last.pt"]:
    with open(path, "w") as file: file.write("weights")
open(os.environ["BATON_COMMIT_FILE"], "w").close()
time.sleep(0 if resumed else 600)
`,
    });
    await page.goto(`/#/jobs/${id}`);
    await showsState('Completed');
    await sees('Started over', '.attempts');
    await sees(/Attempt 2 started over.*--resume-args/, '.note');
    const [download] = await Promise.all([page.waitForEvent('download'), link('Download strays').click()]);
    expect([download.suggestedFilename(), await download.failure()]).toEqual([`${id}-strays.tar.gz`, null]);
  });

  test('shows a name, script, log, error and result made of HTML as text', async () => {
    const print = `html = ${JSON.stringify(HTML)}\nprint(html)\n`;
    const [failed, completed] = await cluster.submitBatch([
      { name: HTML, group: HTML, training_script: `${print}raise SystemExit(html)` },
      {
        training_script: `${print}import json, os\njson.dump(html, open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))`,
      },
    ]);
    const markup = () => page.locator('main :is(img, script, b)').count();
    await page.goto(`/#/jobs/${failed}`);
    for (const place of ['h1', '.summary', '.note', '.log']) await sees(HTML, place);
    await sees('<b>bold</b>', '.spec');
    expect([await markup(), await page.title()]).toEqual([0, `${HTML} · Baton`]);
    await page.goto(`/#/jobs/${completed}`);
    await sees('<b>bold</b>', '.result');
    expect(await markup()).toBe(0);
    await link('Jobs').click();
    await sees(HTML, '.jobs');
    expect(await markup()).toBe(0);
  });

  test('lets no text become markup or a request, should the page ever slip', async () => {
    const slips = await page.evaluate(async () => {
      const refused = (attempt: () => unknown) =>
        Promise.resolve()
          .then(attempt)
          .then(
            () => false,
            () => true,
          );
      return [
        await refused(() => document.body.insertAdjacentHTML('beforeend', '<b>')),
        await refused(() => fetch('data:,')),
      ];
    });
    expect(slips).toEqual([true, true]);
    await until(() => faults.some((fault) => fault.includes('data:')), 'the browser to report it');
    await page.reload();
    faults.length = 0;
  });

  test('moves through a long log, holds its place, and follows the end again', async () => {
    const gate = new Gate();
    const id = await cluster.submit(`
for n in range(2, 20001): print("row", n, "of the log")
for n in range(1001): print(f"\\r\\x1b[32m{n}/1000\\x1b[0m done", end="")
print()
${gate.wait}
print("the end")
`);
    const row = (number: number) => sees(`row ${number} of`, `.log-line[data-line="${number}"]`);
    await page.goto(`/#/jobs/${id}`);
    await sees(/^1000\/1000 done$/, '.log');
    expect(await page.locator('.log-line').count()).toBeLessThan(30);
    await page.getByRole('log').press('Home');
    await row(2);
    await page.getByRole('log').hover();
    await page.mouse.wheel(0, 19 * 500);
    await row(510);
    await page.getByLabel('Go to line').fill('12,345');
    await row(12_345);

    gate.open();
    await showsState('Completed');
    await row(12_345);
    await button('Follow').click();
    await sees('the end', '.log');

    const finds = async (standing: string, line: RegExp) => {
      await sees(new RegExp(`^${standing}$`), '.log-search');
      await page.locator('.log-line.found', { hasText: line }).waitFor();
    };
    await page.getByLabel('Search the log').fill('ROW 777');
    await finds('1 of 11', /^row 777 /);
    await page.keyboard.press('Enter');
    await finds('2 of 11', /^row 7770 /);
    await button('Previous match').dblclick();
    await finds('11 of 11', /^row 7779 /);
    await page.getByLabel('Search the log').fill('/1000 done');
    await finds('1 of 1', /^1000/);
    expect(await page.locator('.log mark').allTextContents()).toEqual(['/1000 done']);
    await page.getByLabel('Search the log').fill('[32m');
    await sees('No match', '.log-search');
    await page.getByLabel('Search the log').fill('of the log');
    await finds('1 of 1,000\\+', /^row 2 /);
    await button('Next match').evaluate((next: HTMLElement) => {
      for (let press = 0; press < 1000; press++) next.click();
    });
    await finds('1,001 of 2,000\\+', /^row 1002 /);
  });

  test('reviews a job with its script in view, hidden characters and all', async () => {
    const { env } = fakeGpus([{ name: 'NVIDIA H100' }]);
    await cluster.startWorker({ id: 'gpu-node', env, args: ['--require-approval'] });
    const request = { gpus: 1, training_script: 'print(1) # \u202e', secrets: { KEY: 'not-for-eyes' } };
    const [approved = '', rejected = ''] = await cluster.submitBatch([request, request]);
    await page.goto('/#/workers');
    await page
      .getByRole('list', { name: 'GPUs' })
      .getByRole('link', { name: approved.slice(0, 6) })
      .click();
    await button('Approve').waitFor();
    await sees('print(1) # \\u{202e}');
    expect(await page.content()).not.toContain('not-for-eyes');
    await button('Approve').click();
    await showsState('Completed');
    await page.goto(`/#/jobs/${rejected}`);
    await button('Reject').click();
    await sees('Rejected', '.attempts .badge');
  });

  test('gives each role what it may use', async () => {
    const tokenOf = async (role: string) =>
      (await cluster.json<{ token: string }>('POST', '/tokens', { name: role, role })).token;
    await signIn(page, await tokenOf('user'));
    await sees('No jobs yet');
    await link('Workers').click();
    await sees('H100');
    expect(await page.getByRole('button').allTextContents()).toEqual(['Sign out']);
    await cluster.ok('DELETE', '/tokens/user');
    await page.getByLabel('Token').waitFor();

    await signIn(page, await tokenOf('worker'));
    await sees('No workers are connected');
    expect(await page.locator('.top nav a').allTextContents()).toEqual(['Workers']);
    await button('Sign out').click();
    await page.getByLabel('Token').waitFor();
    await signIn(page, TOKEN, '/#/workers');
  });

  test('pauses, resumes and drains a worker', async () => {
    const card = page.getByRole('region', { name: 'gpu-node' });
    await card.getByRole('button', { name: 'Pause' }).click();
    await card.getByText('Paused').waitFor();
    await card.getByRole('button', { name: 'Resume' }).click();
    await card.getByText('Idle').waitFor();
    await card.getByRole('button', { name: 'Drain' }).click();
    await page.getByRole('dialog').getByRole('button', { name: 'Drain' }).click();
    await card.waitFor({ state: 'detached' });
    expect((await cluster.worker('gpu-node').exited).code).toBe(0);
  });

  test('fits a phone', async () => {
    await page.setViewportSize({ width: 360, height: 700 });
    const { jobs } = await cluster.json<{ jobs: { job_id: string }[] }>('GET', '/jobs?q=bold');
    for (const [place, part] of [
      ['jobs', '.jobs'],
      ['workers', '.workers .card'],
      [`jobs/${jobs[0]?.job_id}`, '.log-line.stdout'],
    ]) {
      await page.goto(`/#/${place}`);
      await page.waitForSelector(String(part));
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    }
    await page.setViewportSize({ width: 1280, height: 720 });
  });

  test('says when the API is away, keeps what it showed, and recovers', async () => {
    await page.goto('/#/jobs?q=trial-101');
    await listsOnly('trial-101');
    await cluster.serveProcesses[0]?.kill();
    await sees('Baton is not answering');
    await listsOnly('trial-101');
    await cluster.serveProcesses[0]?.restart();
    await page.getByRole('alert').waitFor({ state: 'detached' });
  });

  test('links to Bull Board, whose page asks nothing of other hosts', async () => {
    await link('Queues').click();
    await sees('dispatch');
    // It links a web font, which must be stopped before it becomes a request.
    expect(
      faults.splice(0).filter((fault) => !/font.* violates .*Content Security Policy/.test(fault)),
    ).toEqual([]);
  });
});
