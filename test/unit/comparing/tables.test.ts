import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { columnsOf, valuesIn } from '../../../shared/contracts/run-columns.js';
import { toCsv } from '../../../shared/runtime/csv.js';
import { formatNumber, sortedBy } from '../../../shared/runtime/values.js';

test('numbers sort by size, also as text, and what is missing comes last either way', () => {
  const values = [null, 'run10', '1e-3', Number.NaN, 10, 'run9', '9', undefined, -1, 'nan'];
  const missing = [null, Number.NaN, undefined, 'nan'];
  const sorted = (descending: boolean) => sortedBy(values, (value) => value, { descending });
  expect(sorted(false)).toEqual([-1, '1e-3', '9', 10, 'run9', 'run10', ...missing]);
  expect(sorted(true)).toEqual([10, '9', '1e-3', -1, 'run10', 'run9', ...missing]);
});

test('numbers are shown short', () => {
  const numbers = [0, 0.123456, -0.00001234567, 1234567.8, 3e21, 12000, Number.NaN];
  expect(numbers.map((each) => formatNumber(each)).join(' ')).toBe(
    '0 0.12346 -1.2346e-5 1234568 3e+21 12000 NaN',
  );
});

test("Python's csv reads back every text, and none starts a formula", () => {
  const kept = ['a,b', 'say "hi"', 'two\nlines', 'größe 模型', ' x ', 'a;=1', '-0.5', '-1e-3'];
  const formulas = ['=1+1', '+A1', '+49', '-2+3', '@SUM(A1)', ' =1', '\t=1', '＝1'];
  const input = toCsv([kept, formulas, [-3, true, null, '\x1b[2J=1', '\r=1']]);
  const reader = `import csv, io, json, sys
print(json.dumps(list(csv.reader(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", newline="")))))`;
  expect(JSON.parse(execFileSync('python3', ['-c', reader], { input }).toString())).toEqual([
    kept,
    formulas.map((text) => `'${text}`),
    ['-3', 'true', '', "'=1", "'\n=1"],
  ]);
  expect(input[0]).toBe('\ufeff');
  expect(toCsv([['plain', 1]])).toBe('plain,1\r\n');
});

test('no two columns have one label', () => {
  const columns = columnsOf({ settings: ['lr', 'name'], metrics: ['lr', 'loss'], results: ['loss'] });
  expect(columns.map(({ label }) => label)).toEqual([
    'lr',
    'setting.name',
    'metric.lr',
    'loss',
    'result.loss',
  ]);
});

test('a result that is no object is one value', () => {
  expect([0.9, [1], null].flatMap((json) => [...valuesIn(json, 'result')])).toEqual([
    ['result', 0.9],
    ['result', '[1]'],
  ]);
});
