import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import type { Locator, Page } from 'playwright-core';
import { list } from 'tar';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Api } from '../../support/api.js';
import { BATON_MAIN, cleanEnv, QUICK_SETTINGS } from '../../support/baton.js';
import { hasBrowser, pointAt } from '../../support/browser.js';
import type { Cluster } from '../../support/cluster.js';
import { Gate } from '../../support/scripts.js';
import { tempFolder } from '../../support/temp-folder.js';
import { TestProcess } from '../../support/test-process.js';
import { until } from '../../support/until.js';
import { findersOn, startDashboard } from './support.js';

const TOKEN = 'the-admin-token-of-the-results-test';
const GROUP = 'lr/wd 50% <b>?';
const FORMULA = '=1+1<b>';

let cluster: Cluster;
let page: Page;
let faults: string[];
let stop: (() => Promise<unknown>) | undefined;
let worker: TestProcess;

const { sees, button, link } = findersOn(() => page);

async function shows(selector: string, wanted: string[]) {
  let texts: string[] = [];
  const isSo = async () => {
    texts = await page.locator(selector).allTextContents();
    return String(texts) === String(wanted);
  };
  await until(isSo, () => `${selector} to be ${wanted}, and not ${texts}`);
}

async function download(control: Locator): Promise<string> {
  const [started] = await Promise.all([page.waitForEvent('download'), control.click()]);
  return started.path();
}

/** As a user would paste it: in an empty folder, with `baton` on the PATH and only the token set. */
function paste(command: string, token: string): TestProcess {
  const home = tempFolder();
  mkdirSync(join(home, 'bin'));
  symlinkSync(BATON_MAIN, join(home, 'bin/baton'));
  const env = { ...cleanEnv(), ...QUICK_SETTINGS, HOME: home, BATON_TOKEN: token };
  return new TestProcess(command, ['sh', '-c', command], {
    cwd: home,
    env: { ...env, PATH: `${home}/bin:${process.env.PATH}` },
  });
}

// The tests share one cluster and run in order: the first needs it empty, and starts its worker.
describe.skipIf(!hasBrowser())("the dashboard's results", () => {
  beforeAll(async () => {
    ({ cluster, page, faults, stop } = await startDashboard(TOKEN));
  });
  afterEach(() => expect(faults.splice(0)).toEqual([]));
  afterAll(() => Promise.all([worker?.kill(), stop?.()]));

  test('the commands of the empty pages work as shown, with tokens on', async () => {
    await sees('No jobs yet');
    const submitting = await page.locator('.empty pre').allTextContents();
    await link('Workers').click();
    await sees('No workers are connected');
    const [joining = '', makingToken = ''] = await page.locator('.empty pre').allTextContents();

    const made = paste(makingToken, TOKEN);
    await made.exited;
    worker = paste(`exec ${joining}`, made.stdout.trim());
    const [run, curl] = submitting.map((command) => paste(command, TOKEN));
    const exits = await Promise.all([run.exited, curl.exited]);
    expect(exits.map(({ code }) => code)).toEqual([0, 0]);
    expect(run.stdout).toContain('42');
    await cluster.untilLog(JSON.parse(curl.stdout).job_id, '42');
  });

  test('a group that is named with dots is referred to the command line', async () => {
    await page.goto('/#/groups/..');
    await sees('Run: baton compare ..');
  });

  test("a job's curves have labels that differ, a log scale, NaN, and values for single numbers", async () => {
    const id = await cluster.submit(`
for step, (loss, lr) in enumerate([(0.69315, 1e-5), (0.69312, 1e-3), (0.69311, 1e-1)], 1):
    print(f"step={step} loss={loss} lr={lr} grad={step if step < 3 else 'nan'}")
print("test_acc=0.91")
`);
    await cluster.untilJob(id, (job) => job.metrics.test_acc);
    // Axis labels are pixels, so each canvas is made to note what is written on it.
    await page.evaluate(() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      CanvasRenderingContext2D.prototype.fillText = function (...args) {
        if (this.textAlign === 'right') this.canvas.append(`${args[0]} `);
        fillText.apply(this, args);
      };
    });
    await page.goto(`/#/jobs/${id}`);
    await shows('.chart figcaption', ['loss0.69311at step 3', 'gradNaNafter step 2', 'lr0.1at step 3']);
    await shows('.values > div', ['test_acc0.91']);
    await shows('[aria-label=loss] canvas', ['0.69311 0.69312 0.69313 0.69314 0.69315 ']);
    await button('Log scale').click();
    await shows('[aria-label=lr] canvas', ['1e-5 1e-4 0.001 0.01 0.1 ']);
  });

  test("a group's page sorts, marks, draws and exports its runs, and follows one that runs", async () => {
    const gate = new Gate();
    const rates = [3, 1, 2, 4, 5, 6, 7, 8, 9, 10];
    // The admin looks at a colleague's group.
    const { token } = await cluster.json<{ token: string }>('POST', '/tokens', { name: 'ada' });
    const ids = await new Api(cluster.url, token).submitBatch(
      rates.map((rate) => ({
        name: `sweep RATE=${rate}`,
        group: GROUP,
        env: { RATE: rate },
        training_script: `
import json, os
rate = int(os.environ["RATE"])
for n in 1, 2, 3: print(f"{'epoch' if rate == 9 else 'step'}={n} loss={rate + 3 - n}")
if rate == 10:
    ${gate.wait}
    print("step=4 loss=0.5")
json.dump({"note": "${FORMULA}", "score": rate % 7}, open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))
`,
      })),
    );
    await link('Jobs').click();
    await page.locator('.jobs tr', { hasText: 'sweep RATE=10' }).getByText('loss 10').waitFor();
    await link(GROUP).first().click();
    const ratesShown = '.runs tbody td:nth-child(3)';
    await shows('.runs th button', ['Run', 'State', 'RATE', 'loss', 'note', 'score']);
    await shows(ratesShown, ['1', '2', '3', '4', '5', '6', '7', '8', '9', '10']);
    await page.getByRole('img', { name: 'loss of 9 runs, by step' }).waitFor();
    await sees('Not drawn: 1 run counted by epoch');

    gate.open();
    await shows('.legend li', ['RATE=100.5', 'RATE=11', 'RATE=22', 'RATE=33', 'RATE=44']);
    await page.locator('.runs tbody tr').first().hover();
    await shows('.read-out', ['0.5 at step 4RATE=10']);
    await pointAt(page.locator('.plot-area'), 0.01, 0.01);
    await shows('.read-out', ['12 at step 1RATE=10']);
    await shows('.pointed td:nth-child(3)', ['10']);
    await page.mouse.down();
    await page.mouse.up();
    await page.getByLabel('Mark sweep RATE=7').click();
    await shows('.legend a', ['RATE=10', 'RATE=7']);

    await button('score').click();
    await button('Draw by epoch').click();
    await page.reload();
    await page.getByRole('img', { name: 'loss of 1 run, by epoch' }).waitFor();
    await shows(ratesShown, ['6', '5', '4', '3', '10', '2', '9', '1', '8', '7']);
    await button('score').click();
    await shows('.legend a', ['RATE=7', 'RATE=10']);
    const csv = readFileSync(await download(button('Download CSV')), 'utf8').split('\r\n');
    expect(csv.slice(0, 2)).toEqual([
      'job_id,name,state,RATE,loss,note,score',
      expect.stringMatching(new RegExp(`^${ids[6]},sweep RATE=7,COMPLETED,7,7,"?'=1\\+1<b>"?,0$`)),
    ]);
    await sees(FORMULA, '.runs');
    expect(await page.locator('main b').count()).toBe(0);

    await page.setViewportSize({ width: 360, height: 700 });
    onTestFinished(() => page.setViewportSize({ width: 1280, height: 720 }));
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    const sorted = await page.locator('th.sorted').boundingBox();
    expect(sorted.x + sorted.width).toBeLessThan(360);
  });

  test("a job's files are paged, filtered and downloaded, and its HTML and SVG never run", async () => {
    const id = await cluster.submit(`
import os
os.chdir(os.environ["OUTPUT_DIR"])
script = "<script>localStorage.ran = 1</script>"
files = {f"shard-{n:03}": "" for n in range(100)}
files |= {"page.html": script, "plot.svg": f'<svg xmlns="http://www.w3.org/2000/svg">{script}</svg>'}
files[b"a <b>#?%2F\\xff.txt"] = "odd"
for name, text in files.items():
    with open(name, "w") as file: file.write(text)
`);
    await cluster.untilJob(id, 'COMPLETED');
    await page.goto(`/#/jobs/${id}`);
    expect(readFileSync(await download(link('a <b>#?%2F\\xff.txt')), 'utf8')).toBe('odd');
    await button('Next files').click();
    await shows('.files a', ['shard-097', 'shard-098', 'shard-099']);
    await sees('101 to 103 of 103 files');

    await page.getByLabel('Filter files by a glob').fill('*.{html,svg}');
    await shows('.files a', ['page.html', 'plot.svg']);
    const packed: string[] = [];
    await list({
      file: await download(link('Download all that match')),
      onReadEntry: ({ path }) => void packed.push(path),
    });
    expect(packed).toEqual(['page.html', 'plot.svg']);

    for (const name of packed) {
      // As when its address is typed, or sent to someone: only the server's headers then stand in the way.
      await link(name).evaluate((anchor) => anchor.removeAttribute('download'));
      expect(readFileSync(await download(link(name)), 'utf8')).toContain('<script>');
    }
    expect(await page.evaluate(() => [location.hash, localStorage.length])).toEqual([`#/jobs/${id}`, 0]);
  });
});
