import { expect, test } from 'vitest';
import { causeOf } from '../../shared/contracts/error-words.js';
import type { ClaimedJob } from '../../shared/protocol/calls.js';
import { retryHint } from '../../workers/attempt/script-failure.js';
import { unsentHint } from '../../workers/attempt/workspace/unsent-hint.js';
import { describeExit, StderrTail } from '../../workers/process/exit-report.js';
import type { ScriptExit } from '../../workers/process/script-process.js';

const BAR = '\rTrain:  33%|███▎      | 3/9 [00:00<00:00, 37.52it/s, loss=0.5]';
const RESUMED = retryHint({ checkpoints: [] } as unknown as ClaimedJob, '1-1');

function traceback(exception: string, rank = ''): string {
  const lines = [
    'Traceback (most recent call last):',
    '  File "a.py", line 5, in <module>',
    '    step()',
    exception,
  ];
  return lines.map((line) => `${rank}${line}\n`).join('');
}

function torchrun(ranks: number, why = 'To enable traceback see the manual'): string {
  const failure = `[1]:\n  host      : localhost\n  exitcode  : 1 (pid: 7)\n  traceback : ${why}\n`;
  const rule = `${'='.repeat(60)}\n`;
  return `${traceback('torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ')}${rule}${failure.repeat(ranks)}${rule}`;
}

function errorAfter(stderr: string, exit: Partial<ScriptExit> = { code: 1 }): string {
  const tail = new StderrTail();
  tail.add(Buffer.from(stderr));
  return describeExit('the script', exit as ScriptExit, tail.text(), tail.buriedException(String));
}

const RAISED = traceback('ValueError: bad batch');
const ON_RANKS =
  traceback('ValueError: bad batch', '[rank1]: ') +
  traceback('RuntimeError: [gloo/transport/tcp/pair.cc:5] Connection closed by peer', '[rank0]: ');

test.each([
  ['under an open bar', errorAfter(`${BAR}${RAISED}${BAR}\n`)],
  ['under torchrun', errorAfter(ON_RANKS + torchrun(2))],
  ['under torchrun with a long summary', errorAfter(ON_RANKS + torchrun(16))],
  ['after a resume', errorAfter(RAISED) + RESUMED],
  ['with more lines to its message', errorAfter(`${RAISED}Try a smaller one.\n`)],
  ['while handling another', errorAfter(`${traceback('KeyError: 1')}\nDuring handling:\n\n${RAISED}`)],
  [
    'before a failed clean-up',
    errorAfter(`${RAISED}Exception ignored in: <f>\n${traceback('TypeError: x')}`),
  ],
])('a list shows the exception of a script that raises %s', (_name, error) => {
  expect(causeOf(error)).toBe('ValueError: bad batch');
});

test.each([
  ['train.Diverged: at 5', errorAfter(`${traceback('train.Diverged: at 5')}${BAR}`)],
  ['no data', errorAfter(`${BAR}no data\n${BAR}`) + RESUMED],
  ["cannot open 'a.csv'", errorAfter("cannot open 'a.csv'") + unsentHint(['a.csv'], "cannot open 'a.csv'")],
  ['the script exited with code 3', errorAfter(BAR, { code: 3 })],
  ['the script exited with code 1', errorAfter(torchrun(1))],
  ['Signal 11 (SIGSEGV) received', errorAfter(torchrun(1, 'Signal 11 (SIGSEGV) received by PID 7'))],
  [
    'the script was killed by SIGKILL (exit code 137)',
    errorAfter('loading', { code: 137, signal: 'SIGKILL' }),
  ],
])('a list shows "%s"', (cause, error) => {
  expect(causeOf(error)).toBe(cause);
});
