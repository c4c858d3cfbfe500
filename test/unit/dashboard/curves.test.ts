import { describe, expect, test } from 'vitest';
import { CurveCollector } from '../../../functions/dashboard/page/curves/curve-collector.js';
import { printedNumbers } from '../../../functions/dashboard/page/curves/printed-numbers.js';

/** Takes each attempt's lines. */
function curvesOf(...attempts: string[][]) {
  const collector = new CurveCollector();
  for (const [index, lines] of attempts.entries()) {
    collector.add({ source: 'baton', text: `[baton] Attempt ${index + 1} on worker w` });
    for (const text of lines) collector.add({ source: 'stdout', text });
  }
  return collector.curves();
}

const pairs = (points: { x: number; y: number }[] = []) => points.map(({ x, y }) => `${x}:${y}`).join(' ');

describe('the numbers in a line', () => {
  test.each([
    ['step=3 loss=0.84 lr=1e-3', { step: 3, loss: 0.84, lr: 0.001 }],
    [
      '{"global_step": 7, "train": {"loss": 1.5}, "val": {"loss": -2}, "tag": "a"}',
      { step: 7, 'train/loss': 1.5, 'val/loss': -2 },
    ],
    ['{"step":1,"tokens":4096}', { step: 1, tokens: 4096 }],
    [
      "{'loss': '0.5', 'grad_norm': tensor(2.5), 'f1': np.float64(0.25), 'epoch': 0.1}",
      { epoch: 0.1, loss: 0.5, grad_norm: 2.5, f1: 0.25 },
    ],
    ['step 250: train loss 1.96, val loss 2.07', { step: 250, 'train loss': 1.96, 'val loss': 2.07 }],
    ['Epoch [2/10], Step [100/600], Loss: 0.31', { epoch: 2, step: 100, Loss: 0.31 }],
    [
      'Epoch 3:  45%|███ | 45/100 [00:01<00:02, 30.1it/s, v_num=0, loss=0.3]',
      { epoch: 3, barStep: 45, loss: 0.3 },
    ],
    ['\x1b[32mloss\x1b[0m: \x1b[1m.5\x1b[0m acc: 91.5%', { loss: 0.5, acc: 91.5 }],
    ['loss=nan norm=-inf', { loss: Number.NaN, norm: Number.NEGATIVE_INFINITY }],
    ['INFO: 2026-01-02 12:30:01 on localhost:8080, version=2.6.1, mode=info', {}],
    ['  File "train.py", line 12, in main; see train.py:14', {}],
  ])('%s', (line, expected) => {
    const { values, ...position } = printedNumbers(line);
    expect({ ...position, ...Object.fromEntries(values) }).toEqual(expected);
  });
});

describe('curves', () => {
  test('steps that a resumed attempt repeats count once, with their later values', () => {
    const [loss] = curvesOf(
      ['step=1 loss=9', 'step=2 loss=8', 'step=3 loss=7', 'step=4 loss=6'],
      ['step=3 loss=5'],
      ['step=2 loss=4', 'step=3 loss=3'],
    );
    expect(pairs(loss?.points)).toBe('1:9 2:4 3:3');
    expect(loss?.repeated.map(pairs)).toEqual(['3:7 4:6', '2:8 3:5']);
  });

  test('steps that start over in each epoch are not taken for a resume', () => {
    const line = (epoch: number, step: number, loss: number) => `epoch ${epoch} step ${step} loss ${loss}`;
    const [loss] = curvesOf([line(0, 0, 9), line(0, 1, 8), line(1, 0, 7)], [line(1, 0, 6), line(1, 1, 5)]);
    expect([loss?.axis, pairs(loss?.points)]).toEqual(['epoch', '0:9 0.5:8 1:6 1.5:5']);
  });

  test('each name gets the axis that it is printed with, even on a line before', () => {
    const [loss, accuracy] = curvesOf([
      'step=10 loss=2',
      'Epoch 1',
      'accuracy: 0.5',
      'step=20 loss=1',
      'Epoch 2',
      'accuracy: 0.7',
    ]);
    expect([loss?.axis, pairs(loss?.points)]).toEqual(['step', '10:2 20:1']);
    expect([accuracy?.axis, pairs(accuracy?.points)]).toEqual(['epoch', '1:0.5 2:0.7']);
  });

  test('without a step or epoch, nothing is dropped', () => {
    const [loss] = curvesOf(['loss=3', 'loss=2'], ['loss=2.5', 'loss=nan']);
    expect(loss).toMatchObject({ axis: 'reading', repeated: [], latest: Number.NaN });
    expect(pairs(loss?.points)).toBe('1:3 2:2 3:2.5');
  });

  test('settings that each attempt prints are no curves, however many', () => {
    const settings = Array.from({ length: 500 }, (_, index) => `option_${index}=1`);
    const curves = curvesOf([...settings, 'loss=2', 'loss=1'], [...settings, 'loss=0.5']);
    expect(curves.map(({ name, points }) => [name, points.length])).toEqual([['loss', 3]]);
  });

  test('a long run is thinned, and keeps its ends and its spikes', () => {
    const lines = Array.from(
      { length: 50_000 },
      (_, step) => `step=${step} loss=${step === 31_337 ? 99 : step % 7}`,
    );
    const points = curvesOf(lines)[0]?.points ?? [];
    expect(points.length).toBeLessThan(1100);
    expect([points[0]?.x, points.find(({ y }) => y === 99)?.x, points.at(-1)?.x]).toEqual([
      0, 31_337, 49_999,
    ]);
  });
});
