// The command line and the dashboard, on a job whose members are simulated.
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import type { Task } from '../../shared/protocol/task.js';
import { hasBrowser, openPage, startBrowser } from '../support/browser.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { linkTo, ProtocolWorker } from '../support/protocol-worker.js';

const STEPS = 600;

let cluster: Cluster;
let id: string;
let members: { worker: ProtocolWorker; task: Task }[] = [];
const printed = async (...args: string[]) => (await cluster.cli(args)).stdout;

beforeAll(async () => {
  cluster = await startCluster({
    workers: 0,
    joined: false,
    env: { BATON_LEASE_SECONDS: '600', BATON_MIN_LEASE_SECONDS: '600' },
  });
  const workers = await Promise.all(
    [1, 2].map((n) => new ProtocolWorker(linkTo(cluster), `gpu-${n}`, { address: `10.0.0.${n}` }).start()),
  );
  id = await cluster.submit({ training_script: 'pass', nodes: 3, min_nodes: 2 });
  members = await Promise.all(workers.map(async (worker) => ({ worker, task: await worker.take(id) })));
  members.sort((a, b) => a.task.rank - b.task.rank);
  for (let first = 0; first < STEPS; first += 100) {
    for (const { worker, task } of members) {
      const name = task.rank === 0 ? 'loss' : 'lag';
      const lines = Array.from({ length: 100 }, (_, n) => `o step=${first + n} ${name}=${first + n}\n`);
      await worker.link.appendLog({ task, first, bytes: Buffer.from(lines.join('')) });
    }
  }
  for (const { worker } of members) await worker.beat();
});
afterAll(async () => {
  for (const { worker } of members) worker.hangUp();
  await cluster?.stop();
});

test('the command line names the members, and takes --node', async () => {
  const [first, second] = members.map(({ worker }) => worker.id);
  expect(await printed('logs', '-n', '1', id)).toBe('[node 1] step=599 lag=599\n');
  expect(await printed('logs', '-n', '1', '--node', '0', id)).toBe('[node 0] step=599 loss=599\n');
  expect(await printed('status', id)).toMatch(
    new RegExp(`Nodes +2 to 3\n +node 0: ${first}\n +node 1: ${second}\n`),
  );
  expect(await printed('ls')).toContain(` ${first} +1 `);
  expect(await printed('workers')).toMatch(
    new RegExp(`${second} .* 10\\.0\\.0\\.\\d .* ${id} \\(node 1 of 2\\)`),
  );
  for (const command of [
    ['exec', id],
    ['stack', id],
    ['forward', id, '0:80'],
  ]) {
    expect(await cluster.cli([...command, '--node', '2'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`Attempt 1 of job ${id} has no node 2.`),
    });
  }
});

test.skipIf(!hasBrowser())(
  "the dashboard shows the members, node 0's curves and any node's lines",
  async () => {
    const browser = await startBrowser();
    onTestFinished(() => browser.close());
    const { page, faults } = await openPage(browser, cluster.url);
    await page.goto(`/#/jobs/${id}`);
    await page.locator('.chart', { hasText: 'loss' }).waitFor();
    expect(await page.locator('.chart').count()).toBe(1);
    expect(await page.locator('.lane .clip').allTextContents()).toEqual(
      members.map(({ worker }) => worker.id),
    );

    const line = (number: number, text: string, node: number) =>
      page.locator(`[data-line="${number}"]:has([data-node="${node}"])`, { hasText: text }).waitFor();
    await line(1200, 'lag=599', 1);
    await page.getByLabel('Node', { exact: true }).selectOption('0');
    await line(1100, 'loss=599', 0);
    const [{ worker, task }, other] = members;
    await worker.link.appendLog({ task, first: STEPS, bytes: Buffer.from('o the end\n') });
    await line(1201, 'the end', 0);
    await page.getByLabel('Node', { exact: true }).selectOption('1');
    await page.getByText('600 lines').waitFor();
    await page.getByRole('log').press('Home');
    await line(101, 'lag=0', 1);
    await page.getByLabel('Search the log').fill('step=450 ');
    await page.locator('.found[data-line="951"]', { hasText: 'lag=450' }).waitFor();

    await page.goto('/#/workers');
    const card = page.locator('.card', { hasText: 'node 1 of 2' });
    await card.getByRole('button', { name: 'Pause' }).click();
    expect(await page.getByRole('dialog').textContent()).toMatch(
      new RegExp(`Pause ${other.worker.id}.*stops on all of them.*${id}: node 1 of 2`),
    );
    expect(faults).toEqual([]);
  },
);
