import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';
import { LineSplitter } from '../../../workers/attempt/log/line-splitter.js';

const LIMIT = 12;
afterEach(() => void vi.useRealTimers());

function splitter() {
  const lines: string[] = [];
  return { lines, splitter: new LineSplitter(LIMIT, (line) => lines.push(line)) };
}

function cut(line: string) {
  const characters = [...line];
  while (Buffer.byteLength(characters.join('')) > LIMIT) characters.pop();
  return characters.join('') === line ? line : `${characters.join('')} [baton: line cut at 12 B]`;
}

test('however the text is split, each line comes once, as last drawn, and cut between characters', () => {
  const piece = fc.string({
    unit: fc.constantFrom('\n', '\r', 'a', 'bcd', '\0', 'é', '€', '🏃'),
    maxLength: 12,
  });
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      const { lines, splitter: subject } = splitter();
      for (const text of pieces) subject.write(text);
      subject.end();

      const lastDrawn = pieces
        .join('')
        .split('\n')
        .map((line) => line.split('\r').findLast(Boolean) ?? '');
      if (lastDrawn.at(-1) === '') lastDrawn.pop();
      expect(lines).toEqual(lastDrawn.map(cut));
    }),
    { seed: 1, numRuns: 3000 },
  );
});

test('a progress bar shows after a second, then ever more rarely, and at last once a minute', () => {
  vi.useFakeTimers();
  const { lines, splitter: subject } = splitter();
  for (let second = 1; second <= 200; second++) {
    subject.write(`\r${second}`);
    vi.advanceTimersByTime(1000);
  }
  subject.write('\n');
  expect(lines).toEqual(['1', '3', '7', '15', '31', '63', '123', '183', '200']);
});

test('a line that never ends is shown once it is too long, and only once', () => {
  vi.useFakeTimers();
  const { lines, splitter: subject } = splitter();
  for (let writes = 0; writes < 100; writes++) {
    subject.write('xxxxx');
    vi.advanceTimersByTime(1000);
  }
  expect(lines).toEqual([cut('x'.repeat(500))]);
  subject.end();
  expect(lines).toHaveLength(1);
});
