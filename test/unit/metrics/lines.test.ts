import { expect, test } from 'vitest';
import { NumberReader } from '../../../functions/metrics/number-reader.js';
import { bar, readLog } from './read-log.js';

test.each([
  ['step=3 loss=0.84 lr=1e-3', { step: 3, loss: 0.84, lr: 0.001 }],
  ['step 12,000 | loss 1,800.0 | tok/s 1_500', { step: 12_000, loss: 1800, 'tok/s': 1500 }],
  ['step=1,loss=2,acc=0.5', { step: 1, loss: 2, acc: 0.5 }],
  [
    '{"global_step": 7, "train": {"loss": 1.5}, "val": {"loss": -2}, "tag": "a"}',
    { step: 7, 'train/loss': 1.5, 'val/loss': -2 },
  ],
  ['{"step":1,"tokens":4096}', { step: 1, tokens: 4096 }],
  ['{"loss": 0.5, "step": 2, "split": "val"}', { step: 2, 'val/loss': 0.5 }],
  ['step=2 phase=train loss=0.5', { step: 2, 'train/loss': 0.5 }],
  ['[train] step=2 loss=0.5', { step: 2, 'train/loss': 0.5 }],
  [
    'Epoch 2 | Train: loss=1 acc=2 | Val: loss=3 acc=4',
    { epoch: 2, loss: 1, acc: 2, 'val/loss': 3, 'val/acc': 4 },
  ],
  ['val Loss: 0.21 Acc: 0.93', { 'val Loss': 0.21, 'val/Acc': 0.93 }],
  ['policy loss=0.1 value loss=0.2', { 'policy loss': 0.1, 'value loss': 0.2 }],
  ['Top 1 accuracy: 71.5, top-5: 90.1', { 'Top-1 accuracy': 71.5, 'top-5': 90.1 }],
  [
    "{'loss': '0.5', 'grad_norm': tensor(2.5, device='cuda:0'), 'f1': np.float64(0.25), 'epoch': 0.1}",
    { epoch: 0.1, loss: 0.5, grad_norm: 2.5, f1: 0.25 },
  ],
  ['step 250: train loss 1.96, val loss 2.07', { step: 250, 'train loss': 1.96, 'val loss': 2.07 }],
  ['iter 10: loss 3.25, time 35.20ms, mfu 12.50%', { step: 10, loss: 3.25, mfu: 12.5 }],
  ['Epoch [2/10], Step [100/600], Loss: 0.31', { epoch: 2, step: 100, of: 600, Loss: 0.31 }],
  [bar('Epoch 3', 45, 100, 'v_num=0, loss=0.3'), { epoch: 3, step: 45, of: 100, loss: 0.3 }],
  [bar('Train', 45, 100, 'loss=1.2e+3'), { step: 45, of: 100, loss: 1200 }],
  [bar('Validation', 45, 100, 'loss=0.3'), { step: 45, of: 100, 'validation/loss': 0.3 }],
  ['Train: 12batch [00:00, 12.41batch/s, loss=11]', { step: 12, loss: 11 }],
  ['Train Epoch: 1 [640/60000 (1%)]\tLoss: 1.5', { epoch: 1, step: 640, of: 60_000, Loss: 1.5 }],
  [
    'Test set: Average loss: 0.05, Accuracy: 9812/10000 (98%)',
    { 'test/Average loss': 0.05, 'test/Accuracy': 98 },
  ],
  [
    '| epoch   1 |   200/ 2983 batches | lr 20.00 | ms/batch  9.51 | loss  7.63 | ppl  2060.3',
    { epoch: 1, step: 200, of: 2983, lr: 20, 'ms/batch': 9.51, loss: 7.63, ppl: 2060.3 },
  ],
  [
    '[3/25][50/782] Loss_D: 0.4 Loss_G: 5.1 D(G(z)): 0.1 / 0.2',
    { epoch: 3, step: 50, of: 782, Loss_D: 0.4, Loss_G: 5.1 },
  ],
  ['[2,  4000] loss: 1.8', { epoch: 2, step: 4000, loss: 1.8 }],
  ['===> Epoch[2](10/50): Loss: 0.01', { epoch: 2, step: 10, of: 50, Loss: 0.01 }],
  [
    'Epoch: [4][  10/5005]\tLoss 6.9e+00 (7.0e+00)\tAcc@1   0.39 (  0.11)',
    { epoch: 4, step: 10, of: 5005, Loss: 6.9, 'Acc@1': 0.39 },
  ],
  [
    'Epoch: [4]  [ 20/500]  eta: 0:01:02  lr: 0.1  img/s: 910.5  loss: 2.1 (2.4)  max mem: 5120',
    { epoch: 4, step: 20, of: 500, lr: 0.1, 'img/s': 910.5, loss: 2.1, 'max mem': 5120 },
  ],
  [
    'Train: 7 [  50/1251 (  4%)]  Loss: 4.21 (4.30)  Time: 0.310s, 3301.20/s  LR: 1.000e-03',
    { epoch: 7, step: 50, of: 1251, Loss: 4.21, LR: 0.001 },
  ],
  [' * Acc@1 76.130 Acc@5 92.862', { 'Acc@1': 76.13, 'Acc@5': 92.862 }],
  ['global_step=4000, episodic_return=[21.]', { step: 4000, episodic_return: 21 }],
  [
    'Episode 10\tLast reward: 31.00\tAverage reward: 16.5',
    { step: 10, 'Last reward': 31, 'Average reward': 16.5 },
  ],
  ['[7]\tvalidation_0-rmse:0.46\ttrain-auc:1', { step: 7, 'validation_0-rmse': 0.46, 'train-auc': 1 }],
  ["[7]\tvalid_0's l2: 0.33", { step: 7, "valid_0's l2": 0.33 }],
  ['2026-01-02 12:30:01,123 - train - INFO - step 5 loss 0.5', { step: 5, loss: 0.5 }],
  ['[2026-01-02T12:30:01Z train.py:88] INFO loss: 0.5', { loss: 0.5 }],
  ['{"step": 5, "metric": "val_loss", "value": 0.5}', { step: 5, val_loss: 0.5 }],
  ['step 5 Test Error: 0.05', { step: 5, 'Test Error': 0.05 }],
  ['4:\tlearn: 0.68\ttotal: 50ms', { step: 4, learn: 0.68 }],
  ['Epoch(train)  [1][ 50/7330]  loss: 1.2', { epoch: 1, step: 50, of: 7330, loss: 1.2 }],
  ['INFO:root:loss=0.5', { loss: 0.5 }],
  ['WARNING:root:step=5 loss=0.5', { step: 5, loss: 0.5 }],
  ['\x1b[32mloss\x1b[0m: \x1b[1m.5\x1b[0m acc: 91.5%', { loss: 0.5, acc: 91.5 }],
  ['loss=nan norm=-inf', { loss: null, norm: null }],
  ['损失=0.5', { 损失: 0.5 }],
])('%s', (text, expected) => {
  const { step, of, epoch, values = [] } = new NumberReader().read({ source: 'stdout', text }) ?? {};
  expect({ step, of, epoch, ...Object.fromEntries(values) }).toEqual(expected);
});

test.each([
  'INFO: 2026-01-02 12:30:01 on localhost:8080, version=2.6.1, mode=info',
  'loss=0,5 acc=3/4 tokens=1.2k size: 1.5 M, reward=1 200 range=1-5',
  'loss=1 loss=2',
  'Fitted: y = +1.25 x^1 -0.50 x^2\nsize = 3 * 224',
  'Train:  33%|███▎      | 3/9 [00:00<00:00, 37.52it/s]',
  'Epoch 1: val_loss improved from 5.2 to 5.0, saving model to m.keras',
  '  (0): Linear(in_features=8, out_features=32)\n  (1): Dropout(p=0.1)',
  'python train.py --lr=0.1 --loss 2 http://host/?a=1&b=2 shape=[100,200]',
  'TPU available: False, using: 0 TPU cores\nTrainable params: 9\n`Trainer.fit` stopped: `max_epochs=3` reached.',
  '[LightGBM] [Info] Start training from score 2.11\n[LightGBM] [Warning] No further splits, best gain: -inf',
  'Collecting numpy>=1.21\n   ━━━━━━━━ 1.2/1.2 MB 3.1 MB/s eta 0:00:00\n  Created wheel for a: filename=a.whl size=1234',
  'Traceback (most recent call last):\n  File "a.py", line 12, in f\n    fit(lr=0.1); loss = 2\nValueError: loss=3.5',
  '[rank1]:     loss = 2.0\n  exitcode  : 1 (pid: 7219)\n  rank      : 1 (local_rank: 1)',
  'a.py:3: UserWarning: lr=0.1 is high\n  loss = 0.5 * x',
  '+---------+------+\n| fc.bias | 2048 |\n+---------+------+',
])('nothing is read from %s', (lines) => {
  expect(readLog(lines.split('\n')).latest).toEqual({});
});

test('a number that the end of a very long line would cut is left out', () => {
  expect(readLog([`acc=1 ${'x'.repeat(3986)} loss=123456`]).latest).toEqual({ acc: 1 });
});

test('names stay text', () => {
  const { latest, metrics } = readLog(['__proto__=1 constructor=1', '__proto__=2 constructor=3']);
  expect(JSON.stringify([latest, metrics])).toBe(
    '[{"__proto__":2,"constructor":3},{"__proto__":[[1,1],[2,2]],"constructor":[[1,1],[2,3]]}]',
  );
});

test("only node 0 is read, and only Baton's own lines are exact", () => {
  const reader = new NumberReader();
  expect(reader.read({ source: 'stdout', text: 'loss=1', node: 1 })).toBeUndefined();
  const text = '[baton] Logged at step 1: {"loss":2}';
  expect(reader.read({ source: 'stdout', text, node: 0 })?.exact).toBeUndefined();
  expect(reader.read({ source: 'baton', text, node: 0 })?.exact).toBe(true);
  expect(reader.read({ source: 'baton', text: text.replace('2', '0.***') })).toBeUndefined();
});
