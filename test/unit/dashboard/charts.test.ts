import { expect, test } from 'vitest';
import { betterWhen, byImportance } from '../../../functions/dashboard/page/charts/main-metrics.js';
import { scaleOf } from '../../../functions/dashboard/page/charts/scale.js';

test.each([
  [[0.693141, 0.693149], '0.693142 0.693144 0.693146 0.693148'],
  [[0.21, 0.9], '0.2 0.4 0.6 0.8'],
  [[0.1, 2], '0.1 0.2 0.5 1 2'],
  [[0.5, 1e30], '1 1e10 1e20 1e30'],
  [[1, 1], '0.1 0.3 1 3 10'],
])('a log scale over %j is labelled %s', (values, labels) => {
  const scale = scaleOf(values, true);
  expect(scale.labels(scale.ticks?.(5) ?? []).join(' ')).toBe(labels);
});

test.each([[[0, 0]], [[-3, -3]], [[1e-320, 2e-320]], [[-1.7e308, 1.7e308]], [[0.1 + 0.2, 0.3]]])(
  'a linear scale has room around %j',
  (values) => {
    const { heightOf, range } = scaleOf(values, false);
    expect(range.every(Number.isFinite)).toBe(true);
    expect(values.map(heightOf).every((height) => height > range[0] && height < range[1])).toBe(true);
  },
);

test('the main metrics are losses and scores, on held-out data first', () => {
  const names = ['lr', 'loss_scale', 'tokens', 'acc', 'loss', 'eval_runtime', 'val/acc', 'eval_loss'];
  expect(byImportance(names, String).slice(0, 5)).toEqual(['eval_loss', 'val/acc', 'loss', 'acc', 'tokens']);
  expect(['Val Loss', 'test_acc1', 'accumulated', 'reward_std'].map(betterWhen)).toEqual([
    'lower',
    'higher',
    undefined,
    undefined,
  ]);
});
