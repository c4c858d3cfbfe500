import { afterEach, expect, test, vi } from 'vitest';
import { valuesCalled } from '../../../infra/cli/job-values.js';
import { findColumn, printRunTable } from '../../../infra/cli/run-table.js';
import type { Run } from '../../../shared/contracts/comparison.js';
import type { Job } from '../../../shared/contracts/job.js';
import { columnsOf } from '../../../shared/contracts/run-columns.js';

const { columns: usualWidth } = process.stdout;
afterEach(() => {
  process.stdout.columns = usualWidth;
  vi.restoreAllMocks();
});

function tableOf(runs: Partial<Run>[], width: number): string {
  const whole = runs.map(
    (run, at) => ({ job_id: `job${at}`, name: null, state: 'FAILED', results: {}, ...run }) as Run,
  );
  const [{ settings, metrics }] = whole;
  const columns = columnsOf({ settings: Object.keys(settings), metrics: Object.keys(metrics), results: [] });
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  process.stdout.columns = width;
  printRunTable({ runs: whole, columns, chosen: undefined, sortedBy: columns.at(-1) });
  return write.mock.calls.map(([text]) => text).join('');
}

test('a narrow terminal gets the table in parts, with nothing cut off', () => {
  const prompt = 'a prompt that is longer than the terminal is wide';
  const runs = [
    { name: 't.py model=模型', settings: { model: '模型', prompt }, metrics: { lr: 1, loss: 0.25 } },
    { name: 't.py model=b', settings: { model: 'b\u202e\x1b', prompt: 'short' }, metrics: { loss: null } },
  ];
  expect(tableOf(runs, 30)).toBe(`ID    STATE   loss  model
job0  FAILED  0.25  模型
job1  FAILED  NaN   b

ID    prompt
job0  ${prompt}
job1  short

ID    lr
job0  1
job1  -
`);
});

test('names are shown if they say more than the settings', () => {
  const runs = ['baseline', '模型'].map((name) => ({ name, settings: {}, metrics: {} }));
  expect(tableOf(runs, 80)).toBe('ID    NAME      STATE\njob0  baseline  FAILED\njob1  模型      FAILED\n');
});

test('a column is found by its heading, its full name, or loosely', async () => {
  const columns = columnsOf({ settings: ['loss'], metrics: ['loss', 'valid ppl'], results: ['f1'] });
  const found = await Promise.all(
    ['loss', 'metric.loss', 'Valid_PPL', 'result.f1'].map((typed) => findColumn('--sort', typed, columns)),
  );
  expect(found).toEqual(columns);
});

test('ls takes a value from the result of a job that did not print it', async () => {
  const jobs = [
    { metrics: { f1: 1 }, result: { f1: 2 } },
    { result: { f1: 3 } },
    { result: 'done' },
  ] as Job[];
  expect([...(await valuesCalled('f1', jobs)).values()]).toEqual([1, 3, undefined]);
  expect([...(await valuesCalled('result.f1', jobs)).values()]).toEqual([2, 3, undefined]);
});
