import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { thinned } from '../../../functions/metrics/thinning.js';
import type { Points } from '../../../shared/contracts/metrics.js';
import { KIB, MIB } from '../../../shared/runtime/units.js';
import { bar, curvesOf, pairs, readLog } from './read-log.js';

const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, at) => make(at));

describe('across attempts', () => {
  test('steps that are done again count once, with their later values', () => {
    const { metrics, details } = readLog(
      ['step=1 loss=9', 'step=2 loss=8', 'step=3 loss=7', 'step=4 loss=6'],
      ['step=3 loss=5'],
      ['step=2 loss=4', 'step=3 loss=3'],
    );
    expect(pairs(metrics.loss)).toBe('1:9 2:4 3:3');
    expect(details.loss?.repeated.map(pairs)).toEqual(['3:7 4:6', '2:8 3:5']);
    expect(details.loss?.attempts).toEqual([
      { epoch: 1, from: 1 },
      { epoch: 3, from: 2 },
    ]);
  });

  test('tqdm(range(start, N)) goes on from start, and a bar that starts over replaces all', () => {
    const at = (count: number, total: number, loss: number) => bar('Train', count, total, `loss=${loss}`);
    const attempts = [[at(20, 100, 9), at(50, 100, 8)], [at(5, 60, 7), at(30, 60, 6)], [at(35, 35, 5)]];
    expect(curvesOf(...attempts)).toEqual({ loss: 'step 20:9 45:7 70:6 100:5' });
    expect(curvesOf(...attempts, [at(10, 100, 4)])).toEqual({ loss: 'step 10:4' });
  });

  test("an epoch's bar that is resumed halfway goes on from there", () => {
    const at = (epoch: number, count: number, total: number) =>
      bar(`Epoch ${epoch}/3`, count, total, `loss=${count}`);
    expect(
      curvesOf([at(1, 8, 8), at(2, 2, 8), at(2, 7, 8)], [at(2, 2, 4), at(2, 4, 4), at(3, 8, 8)]),
    ).toEqual({
      loss: 'epoch 1:8 1.25:2 1.75:2 2:4 3:8',
    });
    const onMoreNodes = curvesOf([at(1, 8, 8)], [at(2, 4, 4), at(3, 1, 4), at(3, 4, 4)]);
    expect(onMoreNodes).toEqual({ loss: 'epoch 1:8 2:4 2.25:1 3:4' });
  });

  test('steps that start over in each epoch are not taken for a resume', () => {
    const line = (epoch: number, step: number, loss: number) => `epoch ${epoch} step ${step} loss ${loss}`;
    expect(curvesOf([line(0, 0, 9), line(0, 1, 8)], [line(1, 0, 6), line(1, 1, 5)])).toEqual({
      loss: 'epoch 0:9 0.5:8 1:6 1.5:5',
    });
  });

  test('without a step or epoch, nothing is dropped', () => {
    const attempts = [
      ['loss=3', 'loss=2'],
      ['loss=2.5', 'loss=nan'],
    ];
    expect(curvesOf(...attempts)).toEqual({ loss: 'reading 1:3 2:2 3:2.5' });
    expect(readLog(...attempts).latest).toEqual({ loss: null });
  });

  test('whatever the resumes, each point is the last that was printed for its step', () => {
    const attempt = fc.record({
      from: fc.double({ min: 0, max: 1, noNaN: true }),
      steps: fc.integer({ min: 2, max: 1500 }),
    });
    const holds = fc.property(fc.array(attempt, { minLength: 1, maxLength: 5 }), (attempts) => {
      const standing: number[] = [];
      const logs = attempts.map(({ from, steps }, index) => {
        standing.length = Math.floor(from * standing.length);
        return times(
          steps,
          (at) => `step=${standing.length} loss=${standing[standing.push(index + (at % 7) / 8) - 1]}`,
        );
      });
      const points = readLog(...logs).metrics.loss ?? [];
      expect(points.filter(([x, y], at) => standing[x] !== y || x <= (points[at - 1]?.[0] ?? -1))).toEqual(
        [],
      );
      expect(points.at(-1)?.[0]).toBe(standing.length - 1);
    });
    fc.assert(holds, { numRuns: 8 });
  });
});

describe('axes', () => {
  const keras = (count: number, values: string) => `\x1b[1m${count}\x1b[0m/8 ━━━━ 1s 9ms/step - ${values}`;
  const box = (steps: number, reward: number) => [
    '-------------------------',
    '| rollout/           |      |',
    `|    ep_rew_mean     | ${reward}  |`,
    '| time/              |      |',
    `|    total_timesteps | ${steps} |`,
    '-------------------------',
  ];
  const yolo = (epoch: number) => [
    '      Epoch    GPU_mem   box_loss  Instances       Size',
    `\x1b[K        ${epoch}/2      2.51G      1.${epoch}         30        640: 100% ━━━━━━ 8/8 2.1it/s 3.8s`,
    '                 Class     Images      Box(P      mAP50  mAP50-95): 100% ━━━━━━ 1/1 3.0it/s 0.3s',
    `                   all        128       0.61        0.${epoch}       0.0${epoch}`,
  ];

  test.each<[string, string[], Record<string, string>]>([
    [
      'a position on an earlier line',
      ['step=10 loss=2', 'Epoch 1', 'accuracy: 0.5', 'step=20 loss=1', 'Epoch 2', 'accuracy: 0.7'],
      { loss: 'step 10:2 20:1', accuracy: 'epoch 1:0.5 2:0.7' },
    ],
    [
      'two splits',
      ['[train] step=1 loss=3', '[val] loss=4', '[train] step=2 loss=1', '[val] loss=2'],
      { 'train/loss': 'step 1:3 2:1', 'val/loss': 'step 1:4 2:2' },
    ],
    [
      'a step that is seldom printed',
      ['Saved at step 5', 'loss=3', 'loss=2', 'loss=1'],
      { loss: 'reading 1:3 2:2 3:1' },
    ],
    [
      'a finished last epoch',
      [
        'Epoch 0: acc=0.1',
        bar('Epoch 5/6', 4, 4, 'loss=3'),
        bar('Epoch 6/6', 2, 4, 'loss=2'),
        bar('Epoch 6/6', 4, 4, 'loss=1'),
      ],
      { loss: 'epoch 5:3 5.5:2 6:1', acc: 'epoch 0:0.1' },
    ],
    [
      'one bar over all epochs',
      [bar('Epoch 1', 2, 9, 'loss=3'), bar('Epoch 2', 7, 9, 'loss=2')],
      { loss: 'step 2:3 7:2' },
    ],
    [
      'bars that name no epoch',
      [3, 2, 1].map((loss) => bar('Train', 4, 4, `loss=${loss}`)),
      { loss: 'reading 1:3 2:2 3:1' },
    ],
    [
      'such bars, with a summary after each',
      [1, 2].flatMap((epoch) => [
        bar('Train', 2, 4, 'loss=9'),
        bar('Train', 4, 4, 'loss=8'),
        `Epoch ${epoch}/2 loss=${epoch}`,
      ]),
      { loss: 'epoch 1:1 2:2' },
    ],
    [
      'many values in an epoch',
      ['Epoch 1', 'loss=4', 'loss=3', 'Epoch 2', 'loss=2', 'loss=1'],
      { loss: 'epoch 0.5:4 1:3 1.5:2 2:1' },
    ],
    [
      'lines that come twice',
      [1, 1, 2, 2].map((epoch) => `epoch=${epoch} loss=${epoch}`),
      { loss: 'epoch 1:1 2:2' },
    ],
    [
      'a second training',
      [1, 2, 3, 1, 2].map((step) => `step=${step} loss=${step}`),
      { loss: 'reading 1:1 2:2 3:3 4:1 5:2' },
    ],
    [
      'the best step said again',
      [1, 2, 3, 4, 2].map((step) => `[${step}]\tl2: 0.${step}`),
      { l2: 'step 1:0.1 2:0.2 3:0.3 4:0.4' },
    ],
    [
      "Keras's fit, then evaluate",
      [
        'Epoch 1/2',
        keras(8, 'loss: 3 - val_loss: 4'),
        'Epoch 2/2',
        keras(4, 'loss: 2'),
        keras(8, 'loss: 1 - val_loss: 2'),
        '3/3 - 0s - 4ms/step - loss: 7',
      ],
      { loss: 'epoch 1:3 1.5:2 2:1', val_loss: 'epoch 1:4 2:2' },
    ],
    [
      'the boxes of Stable-Baselines3',
      [...box(64, 21.5), ...box(128, 30)],
      { 'rollout/ep_rew_mean': 'step 64:21.5 128:30' },
    ],
    [
      'the columns of Ultralytics',
      [...yolo(1), ...yolo(2)],
      { box_loss: 'epoch 1:1.1 2:1.2', mAP50: 'epoch 1:0.1 2:0.2', 'mAP50-95': 'epoch 1:0.01 2:0.02' },
    ],
  ])('%s', (_name, lines, curves) => {
    expect(curvesOf(lines)).toEqual(curves);
  });
});

test("the framework's values replace those printed under the same name, before and after", () => {
  const { metrics, details, latest } = readLog(
    ["{'loss': '0.12', 'epoch': '0.5'}", '[baton] Logged at step 5: {"loss":0.123456}', 'own=1'],
    ['[baton] Logged at step 10: {"loss":0.098765}', "{'loss': '0.099', 'epoch': '1'}", 'own=2'],
  );
  expect(pairs(metrics.loss)).toBe('5:0.123456 10:0.098765');
  expect(details).toMatchObject({ loss: { axis: 'step', exact: true }, own: { exact: false } });
  expect(latest).toEqual({ loss: 0.098765, own: 2 });
});

describe('bounds', () => {
  test('settings and floods of names crowd out neither curves nor a final result', () => {
    const flood = (from: number) => times(500, (index) => `option_${from + index}=1`);
    const { metrics, latest, reader } = readLog(
      [...flood(0), 'loss=2', 'speed=5', 'loss=1', 'speed=6', ...flood(500)],
      [...flood(0), 'loss=0.5', 'Final accuracy: 0.9', ...flood(1000)],
    );
    const curves = Object.entries(metrics).filter(([, { length }]) => length > 1);
    expect(pairs(metrics.accuracy)).toBe('1:0.9');
    expect(curves.map(([name, { length }]) => [name, length])).toEqual([
      ['loss', 3],
      ['speed', 2],
    ]);
    expect(latest).toMatchObject({ loss: 0.5, speed: 6, accuracy: 0.9 });
    expect(JSON.stringify(reader).length).toBeLessThan(16 * KIB);
  });

  test('a long run is thinned evenly, and keeps its ends and its spikes', () => {
    const lines = times(50_000, (step) => `step=${step} loss=${{ 777: -9, 31337: 99 }[step] ?? step % 7}`);
    const points = readLog(lines).metrics.loss ?? [];
    expect(points.length).toBeLessThanOrEqual(1000);
    expect(points.filter(([x]) => x < 5000).length).toBeGreaterThan(20);
    expect(pairs(points)).toMatch(/^0:0 .* 777:-9 .* 31337:99 .* 49999:5$/);
  });

  test('many names in many attempts stay under 1 MiB', () => {
    const line = (step: number) =>
      `step=${step} ${times(120, (name) => `m${name}=${Math.sin(step + name)}`).join(' ')}`;
    const { collector, metrics } = readLog(
      ...times(150, (attempt) => times(6, (at) => line(attempt * 4 + at))),
    );
    expect(Object.keys(metrics)).toHaveLength(100);
    expect(metrics.m0?.at(-1)).toEqual([601, Math.sin(601)]);
    expect(JSON.stringify(collector).length).toBeLessThan(MIB);
  });

  test('thinning to a number of points keeps the ends, the high and the low', () => {
    const points: Points = times(1000, (x) => [x, { 300: 5, 700: -5 }[x] ?? 0]);
    expect(pairs(thinned(points, 4))).toBe('0:0 300:5 700:-5 999:0');
  });
});
