import { afterAll, beforeAll, expect, test } from 'vitest';
import { Baton } from '../../shared/client/baton.js';
import type { Comparison } from '../../shared/contracts/comparison.js';
import { type Cluster, startCluster } from '../support/cluster.js';
import { tempFolder } from '../support/temp-folder.js';

const TRAIN = `import json, os
lr = float(os.environ["lr"])
for step in (1, 2):
    print(f"step {step} loss={float('nan') if lr > 1 else abs(lr - 0.01) * 10 + 1 / step}")
if lr < 1:
    json.dump({"test": {"margin": -lr}, "note": "=1+1 \\x1b[2J"}, open(os.environ["OUTPUT_DIR"] + "/result.json", "w"))
`;

let cluster: Cluster;
let hint: string;

beforeAll(async () => {
  cluster = await startCluster({ env: { BATON_SLOTS: '4' } });
  const sweep = 'run train.py --group lrs --sweep lr=5,0.1,1e-2,1e-3'.split(' ');
  hint = (await cluster.cli(sweep, { cwd: tempFolder({ 'train.py': TRAIN }) })).stderr;
});
afterAll(() => cluster.stop());

async function cli(line: string): Promise<string> {
  const { code, stdout, stderr } = await cluster.cli(line.split(' '));
  expect(code, stderr).toBe(0);
  return stdout;
}

/** Without the jobs' ids. */
const cellsOf = (text: string, between: RegExp | string) =>
  text
    .trim()
    .split(/\r?\n/)
    .map((line) => line.split(between).slice(1));

test("compare shows a sweep's settings, metrics and results in the order asked for", async () => {
  expect(hint).toContain('baton compare lrs');
  expect(cellsOf(await cli('compare lrs --sort loss'), / {2,}/)).toEqual([
    ['STATE', 'loss', 'lr', 'note', 'test.margin'],
    ['COMPLETED', '0.5', '0.01', '=1+1 [2J', '-0.01'],
    ['COMPLETED', '0.59', '0.001', '=1+1 [2J', '-0.001'],
    ['COMPLETED', '1.4', '0.1', '=1+1 [2J', '-0.1'],
    ['COMPLETED', 'NaN', '5', '-', '-'],
  ]);
});

test('compare gives the chosen columns as CSV and as JSON', async () => {
  expect(cellsOf(await cli('compare lrs --csv --sort test.margin -n 1 --columns note'), ',')).toEqual([
    ['name', 'state', 'lr', 'note', 'test.margin'],
    ['train.py lr=0.1', 'COMPLETED', '0.1', `"'=1+1 "`, '-0.1'],
  ]);
  const { columns, runs }: Comparison = JSON.parse(
    await cli('compare lrs --json --sort loss -r --columns lr'),
  );
  expect(columns).toEqual({ settings: ['lr'], metrics: ['loss'], results: [] });
  expect(runs.map(({ settings }) => settings.lr)).toEqual([0.1, 0.001, 0.01, 5]);
});

test('an unknown name is an error that has the known ones', async () => {
  for (const command of [['compare', 'lrs'], ['ls']]) {
    const { code, stdout, stderr } = await cluster.cli([...command, '--sort', 'los']);
    expect(stderr).toMatch(/no "los"\. Did you mean "loss"\? They have: .*loss, note, test\.margin\n$/);
    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  }
});

test('ls sorts all jobs and not only the first page, and status and logs show what they printed', async () => {
  const jobs = Array(210).fill({ training_script: 'pass', worker_labels: { absent: 'yes' } });
  await cluster.submitBatch(jobs);
  const table = await cli('ls --sort loss -n 2');
  expect(table).toMatch(
    /^ID +STATE +loss .*\n.* 0\.5 .* train\.py lr=1e-2\n.* 0\.59 .* train\.py lr=1e-3\n$/,
  );

  const [headings, first, ...others] = cellsOf(await cli('ls --csv --sort test.margin --reverse'), ',');
  expect([first[0], first[headings.indexOf('test.margin')], others.length]).toEqual([
    'train.py lr=1e-3',
    '-0.001',
    213,
  ]);

  const [best] = table.split('\n')[1].split(' ');
  expect(await cli(`status ${best}`)).toMatch(/^Metrics +loss=0\.5$/m);
  expect(await cli(`logs ${best} --search LOSS=1`)).toBe('step 1 loss=1.0\n');
});

test("the client gives a group's runs and their series of one metric", async () => {
  const group = new Baton({ url: cluster.url }).group('lrs');
  const best = (await group.runs()).runs.find(({ settings }) => settings.lr === 0.01);
  expect((await group.metrics('loss')).runs).toContainEqual({
    job_id: best?.job_id,
    axis: 'step',
    points: [
      [1, 1],
      [2, 0.5],
    ],
  });
});
