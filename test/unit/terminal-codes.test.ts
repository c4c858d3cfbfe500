import { expect, test } from 'vitest';
import { onlyColors } from '../../shared/runtime/terminal-codes.js';

test.each([
  ['plain\ttext', 'plain\ttext'],
  ['\x1b[1G[node 0] moved', '[node 0] moved'],
  ['\b\b\r\x1b[A\x1b8\x9b1Gback', '81Gback'],
  ['\x1b[1;31mred', '\x1b[1;31mred\x1b[0m'],
])('%j cannot draw over what stands before it', (line, shown) => {
  expect(onlyColors(line)).toBe(shown);
});
