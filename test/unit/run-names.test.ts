import { expect, test } from 'vitest';
import { JobFolders, placesOf } from '../../infra/cli/tensorboard/run-names.js';
import { argumentsFor } from '../../infra/cli/tensorboard/tensorboard-process.js';
import { parentOf } from '../../shared/runtime/file-names.js';

const ATTEMPT_STARTS = [100_500, 200_500];

test.each<[string, Record<string, number>, string[]]>([
  ['the Trainer, resumed', { 'runs/Jan05_10-00-00_a': 100, 'runs/Jan05_11-00-00_b': 201 }, ['', '']],
  ['Lightning, resumed', { 'lightning_logs/version_0': 110, 'lightning_logs/version_1': 210 }, ['', '']],
  [
    'Keras, resumed',
    {
      'logs/20260105-100000/train': 110,
      'logs/20260105-100000/validation': 120,
      'logs/20260105-110000/train': 210,
    },
    ['train', 'validation', 'train'],
  ],
  ['folds of one attempt', { 'logs/version_0': 110, 'logs/version_1': 120 }, ['version_0', 'version_1']],
  ['two folders that say nothing', { logs: 110, runs: 210 }, ['logs', 'runs']],
  ['a name that is not UTF-8', { 'tb/a\udcff\n': 110 }, ['a\ufffd_']],
])('runs of %s', (_, madeAt, runs) => {
  const paths = Object.entries(madeAt).map(([folder, time]) => `${folder}/events.out.tfevents.${time}.host`);
  expect([...placesOf(paths, ATTEMPT_STARTS).values()].map(parentOf)).toEqual(runs);
});

test("a job's name stays one folder, which no other job shares", () => {
  const folders = new JobFolders();
  const named = (...names: [string, string | null][]) =>
    folders.assign(names.map(([job_id, name]) => ({ job_id, name })));
  named(['a1', '../up'], ['b1', '..'], ['c1', 'twin'], ['d1', 'Twin'], ['e1', null], ['f1', 'first']);
  expect([...named(['f1', 'first'], ['g1', 'first']).values()]).toEqual([
    '.._up',
    '_',
    'twin (c1)',
    'Twin (d1)',
    'e1',
    'first',
    'first (g1)',
  ]);
});

test('TensorBoard listens on loopback unless its user says otherwise', () => {
  expect(argumentsFor('runs', []).join(' ')).toContain('--host 127.0.0.1');
  expect(argumentsFor('runs', ['--bind_all'])).not.toContain('--host');
  expect(() => argumentsFor('runs', ['--logdir=x'])).toThrow(/Leave --logdir out/);
});
