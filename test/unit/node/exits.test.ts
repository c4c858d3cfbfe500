import { expect, test } from 'vitest';
import { describeExit, StderrTail } from '../../../workers/process/exit-report.js';
import { OomKills } from '../../../workers/process/oom-kills.js';

function tailOf(...chunks: (string | Buffer)[]): StderrTail {
  const tail = new StderrTail();
  for (const chunk of chunks) tail.add(Buffer.from(chunk));
  return tail;
}

test('a progress bar does not push the error out of the tail', () => {
  const bar = Array.from({ length: 100_000 }, (_, step) => `\r\x1b[32m${step}\x1b[0m`);
  expect(tailOf('ValueError: bad\r\n', ...bar, '\r').text()).toBe('ValueError: bad\n99999');
});

test('the tail is short whatever was written, and keeps a character that arrived in halves', () => {
  const euro = Buffer.from('€');
  const text = tailOf('x'.repeat(50e6), '\nlast ', euro.subarray(0, 1), euro.subarray(1)).text();
  expect(text).toBe('...\nlast €');
});

test('an exit is described by its code or signal', () => {
  const exit = {
    code: 137,
    signal: 'SIGKILL',
    outOfMemory: true,
    signalledByBaton: false,
    signalledFromOutside: false,
  } as const;
  expect(describeExit('the script', exit, '')).toBe(
    'the script ran out of memory and was killed by SIGKILL (exit code 137)',
  );
  expect(describeExit('it', { ...exit, code: 2, signal: null, outOfMemory: false }, 'why')).toBe(
    'it exited with code 2:\nwhy',
  );
});

test('one kill by the kernel explains one exit, of a script that was running and lost a process', () => {
  let count = 5;
  const kills = new OomKills(() => count);
  const [first, second, launcher] = [kills.watch(), kills.watch(), kills.watch()];
  expect(first.explains(137, tailOf())).toBe(false);
  count += 1;
  expect(kills.watch().explains(137, tailOf())).toBe(false);
  expect(second.explains(1, tailOf('ValueError'))).toBe(false);
  expect([first, second].map((watch) => watch.explains(137, tailOf()))).toEqual([true, false]);
  count += 1;
  expect(launcher.explains(1, tailOf('DataLoader worker (pid 9) is killed by signal: Killed.'))).toBe(true);
});
