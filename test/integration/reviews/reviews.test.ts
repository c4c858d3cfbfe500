import { Redis } from 'ioredis';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { Job } from '../../../shared/contracts/job.js';
import { ADMIN_TOKEN, NO_BACKENDS, withNewToken } from '../../support/access.js';
import { errorOf } from '../../support/api.js';
import { tarOf, zipOf } from '../../support/archives.js';
import { hasBrowser, openPage, startBrowser } from '../../support/browser.js';
import { type Cluster, startCluster } from '../../support/cluster.js';
import { until } from '../../support/until.js';

const HTML = '<img src=x onerror="document.title=1">';
const LONG = 'x = 1\n'.repeat(60_000);
const FILES = {
  'train.py': `print("trained") # \x1b[2J\rhidden = '${HTML}'\n`,
  [`src/${HTML}\n.py`]: 'pass\n',
  'long.py': `${LONG}the_end = 1\n`,
  'weights.bin': { zeros: 2000 },
  data: { link: '/data/set' },
};

type Holder = Awaited<ReturnType<typeof withNewToken>>;
let cluster: Cluster;
let [alice, guest, stranger] = [] as unknown as [Holder, Holder, Holder];

// The tests share one cluster and run in order. The guest's worker has one slot.
beforeAll(async () => {
  cluster = await startCluster({
    workers: 0,
    env: { BATON_ADMIN_TOKEN: ADMIN_TOKEN, BATON_APPROVAL_SECONDS: '600' },
  });
  alice = await withNewToken(cluster, 'alice');
  [guest, stranger] = [
    await withNewToken(cluster, 'desk', 'guest'),
    await withNewToken(cluster, 'other', 'guest'),
  ];
  const args = ['--join', cluster.url, '--require-approval'];
  await cluster.startWorker({ id: 'desk', args, env: { ...NO_BACKENDS, BATON_TOKEN: guest.token } });
});
afterAll(() => cluster?.stop());

async function inReview(name: string, archive = tarOf(FILES)): Promise<string> {
  const hash = sha256Hex(archive);
  await alice.fetch(`/blobs/${hash}?filename=project`, { method: 'PUT', body: new Uint8Array(archive) });
  const id = await alice.submit({ name, code_ref: hash, command: ['cat', 'train.py'], allow_guests: true });
  return (await alice.untilJob(id, 'PENDING_REVIEW')).job_id;
}

async function expireReview(id: string): Promise<Job> {
  const redis = new Redis(cluster.redis.url);
  await until(async () => {
    // The start of the cluster counts as the end of an outage, after which a review gets its whole time again.
    await redis.hset('baton:ledger', { resumed_at: 0, api_resumed_at: 0 });
    await redis.zadd('baton:deadlines:review', 'XX', 0, id);
    return (await alice.job(id)).state === 'QUEUED';
  }, 'the review to expire').finally(() => redis.disconnect());
  return alice.job(id);
}

/** As on the guest's machine, where nothing but the token is set. */
const asGuest = (...args: string[]) =>
  cluster.cli(args, { env: { ...NO_BACKENDS, BATON_URL: undefined, BATON_TOKEN: guest.token } });

test("a worker's owner reads a project and approves it, with the commands in the worker's log", async () => {
  const id = await inReview('by-cli', zipOf(FILES));
  const [, review = '', approve = ''] = await cluster
    .worker('desk')
    .untilOutput(new RegExp(`baton (review ${id} [^,]*), then baton (approve [^,]*),`));
  const url = ['--url', cluster.url];
  const [shown, script, long, binary, request] = await Promise.all([
    asGuest(...review.split(' ')),
    asGuest('review', 'by-cli', 'train.py', ...url),
    asGuest('review', id, 'long.py', ...url),
    asGuest('review', id, 'weights.bin', ...url),
    asGuest('status', id.slice(0, 5), '--request', ...url),
  ]);
  expect(request.stdout).toMatch(/\(by-cli\) was sent by alice.\n.*on desk: \d+ min left.*- train\.py/s);
  expect(shown.stdout).toContain(`src/${HTML}\\u{a}.py\n`);
  expect(shown.stdout).toContain('data -> /data/set');
  expect(script.stdout).toContain('# \\u{1b}[2J\\u{d}hidden');
  expect(long.stdout).toBe(FILES['long.py']);
  expect(binary).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('binary') });

  expect(await asGuest(...approve.split(' '))).toMatchObject({ code: 0, stdout: `Approved ${id}\n` });
  await alice.untilJob(id, 'COMPLETED');
  expect((await guest.fetch(`/jobs/${id}/project`)).status).toBe(403);
});

test('files come in pages and as downloads, and only to the owner of that worker', async () => {
  const id = await inReview('by-rest');
  const first = await guest.json('GET', `/jobs/${id}/project?limit=4`);
  expect(first.total).toBe(5);
  expect(await guest.json('GET', `/jobs/${id}/project?cursor=${first.next_cursor}`)).toMatchObject({
    files: [{ path: 'weights.bin', size: 2000, link: null }],
    next_cursor: null,
  });
  const download = await guest.ok('GET', `/jobs/${id}/project/file?path=train.py`);
  expect(download.headers.get('content-disposition')).toMatch(/^attachment/);
  expect(await download.text()).toBe(FILES['train.py']);
  for (const path of ['data', '../train.py']) {
    expect(await errorOf(guest.fetch(`/jobs/${id}/project/file?path=${path}`))).toMatchObject({
      code: 'file_not_found',
    });
  }

  expect(await stranger.json('GET', '/reviews')).toEqual({ reviews: [] });
  for (const route of ['review', 'request', 'project', 'project/file', 'project/preview'])
    expect((await stranger.fetch(`/jobs/${id}/${route}?path=train.py`)).status, route).toBe(403);
  for (const route of [`/jobs/${id}/approve`, `/jobs/${id}/reject`, '/workers/desk/pause'])
    expect((await stranger.fetch(route, { method: 'POST' })).status, route).toBe(403);
  // The reason for waiting would name other workers.
  expect(await guest.json('POST', `/jobs/${id}/reject`)).toMatchObject({
    state: 'QUEUED',
    waiting_reason: null,
  });
  expect((await alice.fetch(`/jobs/${id}/retry`, { method: 'POST' })).status).toBe(409);
  await alice.ok('DELETE', `/jobs/${id}`);
  expect((await alice.json<Job>('POST', `/jobs/${id}/retry`)).waiting_reason).toMatch(/desk rejected it/);
});

test('a review that expires says so, and a retry asks again, of a queued or a cancelled job', async () => {
  const id = await inReview('late');
  expect(await expireReview(id)).toMatchObject({
    waiting_reason: expect.stringMatching(/desk did not review it in time.*baton retry/),
    unreviewed_by: ['desk'],
  });
  expect((await asGuest('reject', id, '--url', cluster.url)).stderr).toMatch(
    /nobody reviewed it within 600 s/,
  );
  await alice.ok('POST', `/jobs/${id}/retry`);
  await alice.untilJob(id, 'PENDING_REVIEW');
  await expireReview(id);
  await alice.ok('DELETE', `/jobs/${id}`);
  await alice.ok('POST', `/jobs/${id}/retry`);
  await alice.untilJob(id, 'PENDING_REVIEW');
  await guest.ok('POST', `/jobs/${id}/approve`);
  await alice.untilJob(id, 'COMPLETED');

  for (const queue of ['worker-desk', 'result']) {
    const { job } = await cluster.json('GET', `/admin/queues/api/queues/${queue}/${id}`);
    expect(job, queue).toMatchObject({ id: `${id}-3`, data: { job_id: id } });
  }
});

describe.skipIf(!hasBrowser())('in a browser', () => {
  let browser: Browser;
  let page: Page;
  let faults: string[];
  let approved: string;
  const sees = (text: string | RegExp) => page.getByText(text).first().waitFor();
  const press = (name: string | RegExp) => page.getByRole('button', { name }).click();

  async function signIn(token: string) {
    await page.goto('about:blank');
    await page.context().clearCookies();
    await page.request.post('/session', { data: { token } });
  }

  beforeAll(async () => {
    browser = await startBrowser();
    ({ page, faults } = await openPage(browser, cluster.url));
  });
  afterAll(() => browser?.close());

  test('the reviewer finds the job, reads its files as text, and is told what happened', async () => {
    approved = await inReview('by-page');
    await signIn(guest.token);
    await page.goto('/');
    await sees('sent by alice to desk');
    await page.getByRole('link', { name: 'Review', exact: true }).click();
    await page.getByRole('heading', { name: 'by-page' }).waitFor();
    await sees(/\d+ min left/);
    await sees(`\\u{d}hidden = '${HTML}'`);
    await sees(`src/${HTML}\\u{a}.py`);
    await press(/weights\.bin/);
    await sees('This is a binary file of 2 KiB');
    await press(/long\.py/);
    await sees('This is only the start');
    await press('Approve');
    await sees('You approved the job');
    await alice.untilJob(approved, 'COMPLETED');
    await sees('It was approved to run on desk');

    const rejected = await inReview('damaged', Buffer.from('not an archive'));
    await page.goto(`/#/jobs/${rejected}`);
    await sees("The project's files cannot be shown");
    await press('Reject');
    await sees('It was rejected, and is never given to desk again');
    expect(faults).toEqual([]);
  });

  test('Bull Board is reached from a job, and says why it cannot be shown', async () => {
    await page.goto('/admin/queues');
    await sees('Only an admin can see the queues');
    await signIn(ADMIN_TOKEN);
    await page.goto(`/#/jobs/${approved}`);
    await page.getByRole('link', { name: 'Assignment to desk' }).click();
    await sees('fence');

    await cluster.redis.kill();
    await sees(/The queues cannot be read.*Redis is unavailable/);
    await page.reload();
    await sees(/Redis is unavailable.*This page keeps trying/);
  });
});
