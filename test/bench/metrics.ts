import { setTimeout as sleep } from 'node:timers/promises';
import { openPage, startBrowser } from '../support/browser.js';
import type { Cluster } from '../support/cluster.js';
import {
  completed,
  cpuMs,
  median,
  onCluster,
  repeat,
  report,
  rounded,
  spread,
  stamps,
  timed,
  wallClock,
} from './figures.js';

const LINE = 'f"step={step} loss={1 / step ** 0.3:.5f} acc={step % 1000 / 1000} lr=3e-4"';
// Both floods cost the script the same.
const DIGITS = { kept: '0123456789', hidden: 'abcdefghij' };

const printing = (lines: number) => `for step in range(1, ${lines} + 1): print(${LINE})`;

/** About 100,000 lines a second, until it is cancelled. */
const flooding = (digits: string) => `
import itertools, time
table = str.maketrans('${DIGITS.kept}', '${digits}')
began = time.time()
for step in itertools.count(1):
    print(${LINE}.translate(table))
    if step % 1000 == 0: time.sleep(max(0, began + step / 100_000 - time.time()))`;

async function readToTheEnd(cluster: Cluster, id: string): Promise<void> {
  while ((await cluster.json('GET', `/jobs/${id}/metrics`)).unread_lines > 0);
}

export function curves() {
  return onCluster({}, async (cluster) => {
    const [short, long] = [await cluster.submit(printing(100)), await cluster.submit(printing(1_000_000))];
    const { attempts } = await completed(cluster, long);
    await readToTheEnd(cluster, long);
    const [started, ended] = [attempts[0].started_at, attempts[0].ended_at].map(Date.parse);
    report(
      'A million lines, printed at once',
      `the job took ${rounded(ended - started)} ms, and all were read ${rounded(wallClock() - ended)} ms after its end`,
    );

    const browser = await startBrowser();
    const draw = async (id: string) => {
      const { page } = await openPage(browser, cluster.url);
      const ms = await timed(async () => {
        await page.goto(`/#/jobs/${id}`);
        await page.locator('canvas').first().waitFor();
      });
      await page.close();
      return ms;
    };
    const pairs = await repeat(9, async () => [await draw(short), await draw(long)]);
    await browser.close();
    const [few, many] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
    report(
      "From opening a job's page to its curves, with a million lines",
      `${spread(many, 'ms')}; with 100 lines ${spread(few, 'ms')}; ${rounded(median(many) / median(few))}x`,
      '1 s',
      median(many) <= 1000,
    );
  });
}

/** Another job's start and a look at it, while one script floods its log. */
async function besideFlood(cluster: Cluster, digits: string) {
  const flood = await cluster.submit(flooding(digits));
  await sleep(4000);
  const [began, cpuBefore] = [performance.now(), cpuMs(cluster.serveProcesses[0].pid)];
  const samples = await repeat(15, async () => {
    await sleep(150);
    const submitted = wallClock();
    const id = await cluster.submit('import time; print("started", time.time()); print("loss=0.5")');
    const { metrics } = await completed(cluster, id);
    if (metrics.loss !== 0.5) throw new Error("The flood held up another job's metrics");
    return {
      start: stamps(await cluster.logs(id), 'started')[0] - submitted,
      look: await timed(() => cluster.job(id)),
    };
  });
  const cpu = (cpuMs(cluster.serveProcesses[0].pid) - cpuBefore) / (performance.now() - began);
  await cluster.ok('DELETE', `/jobs/${flood}`);
  await readToTheEnd(cluster, flood);
  return { samples, cpu };
}

export function numberFlood() {
  return onCluster({ workers: 2 }, async (cluster) => {
    const rounds = await repeat(3, async () => [
      await besideFlood(cluster, DIGITS.hidden),
      await besideFlood(cluster, DIGITS.kept),
    ]);
    const sides = [0, 1].map((side) => rounds.map((round) => round[side]));
    for (const [measure, name] of [
      ['start', 'Submit to first line'],
      ['look', 'GET /jobs/{id}'],
    ]) {
      const [text, numbers] = sides.map((side) =>
        side.flatMap(({ samples }) => samples.map((sample) => sample[measure])),
      );
      report(
        `${name}, beside a flood of numbers`,
        `${spread(numbers, 'ms')}; beside one of text ${spread(text, 'ms')}; ${rounded(median(numbers) / median(text))}x`,
      );
    }
    const [text, numbers] = sides.map((side) => side.map(({ cpu }) => 100 * cpu));
    report("The control plane's share of a core", `${spread(numbers, '%')}; with text ${spread(text, '%')}`);
  });
}
