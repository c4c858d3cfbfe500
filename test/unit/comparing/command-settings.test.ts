import { expect, test } from 'vitest';
import { argumentsOf } from '../../../functions/comparing/command-settings.js';

const read = (command: string[]) => Object.fromEntries(argumentsOf(command));

test.each([
  [
    'python main.py -a resnet18 --lr=0.1 -b64 --pretrained --wd -1e-4 /data/imagenet',
    { a: 'resnet18', lr: '0.1', b: '64', pretrained: true, wd: '-1e-4', arg1: '/data/imagenet' },
  ],
  ['python t.py --betas 0.9 0.99 --tag a --tag b', { betas: '0.9 0.99', tag: 'a b' }],
  ['python t.py --multirun optim.lr=0.1 +db=mysql ++seed=3', { 'optim.lr': '0.1', db: 'mysql', seed: '3' }],
  ['python t.py --eval-only SOLVER.BASE_LR 0.01', { 'eval-only': true, 'SOLVER.BASE_LR': '0.01' }],
  ['torchrun --nproc_per_node 2 --standalone t.py 5', { standalone: true, script: 't.py', arg1: '5' }],
  ['uv run python -u -m pkg.train -m 0.9', { script: 'pkg.train', m: '0.9' }],
  ['bash run.sh -c small.yaml', { script: 'run.sh', c: 'small.yaml' }],
])('%s', (line, settings) => {
  expect(read(line.split(' '))).toMatchObject(settings);
});

test('a shell line gives the variables and flags of all its commands', () => {
  const line = `export WD=0.01; cd src && SEED=3 python t.py \\\n --prompt 'a b' --lr 0.1 2>&1 | tee log; python e.py --lr 0.1`;
  expect(read(['bash', '-euo', 'pipefail', '-c', line])).toMatchObject({
    ...{ WD: '0.01', SEED: '3', prompt: 'a b', lr: '0.1', script: 't.py e.py' },
  });
});

test('a line that no shell would take is no fault', () => {
  for (const line of ['python t.py --lr "0.1', '$('.repeat(20_000), '('.repeat(20_000), '{ '.repeat(20_000)])
    expect(read(['sh', '-c', line]).program).toMatch(/^sh/);
});
