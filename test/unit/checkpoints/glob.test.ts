import { expect, test } from 'vitest';
import { compileGlobs } from '../../../functions/artifacts/glob.js';

const matches = (glob: string, path: string) =>
  compileGlobs([glob]).some((each) => each.matches(path.split('/')));

test.each([
  ['*.pt', ['a.pt', '.pt', 'deep/er/a.pt', 'line\nbreak.pt', '\udcff.pt'], ['a.pth', 'a.PT']],
  ['/*.pt', ['a.pt'], ['deep/a.pt']],
  ['./a/*.pt', ['a/b.pt'], ['x/a/b.pt', 'a/b/c.pt']],
  ['a/**/c', ['a/c', 'a/b/b/c', 'a/c/d'], ['a/bc']],
  ['**/c', ['c', 'a/b/c'], ['ac']],
  ['logs/', ['logs/a', 'run/logs/a/b'], ['logs.txt']],
  ['?.txt', ['a.txt', '😀.txt', '\udcff.txt'], ['ab.txt', '.txt']],
  ['s[0-9x]', ['s4', 'sx'], ['sa', 's']],
  ['s[!0-9]', ['sa'], ['s4']],
  ['[]a]', [']', 'a'], ['b']],
  ['*.{json,{c,t}sv}', ['a.json', 'a.csv', 'a.tsv'], ['a.sv']],
  ['{a/b,c}', ['a/b', 'x/c'], ['x/a/b']],
  ['\\*\\[1]\\{a,b}', ['*[1]{a,b}'], ['x[1]{a,b}', '*1a']],
  ['(a)+{b}[', ['(a)+{b}['], ['aab']],
  ['!a', ['!a'], ['b']],
])('%s', (glob, taken, left) => {
  expect([...taken, ...left].filter((path) => matches(glob, path))).toEqual(taken);
});

test('a glob on which a regular expression would backtrack for years is answered', () => {
  expect(matches(`${'*a'.repeat(200)}*b`, 'a'.repeat(255))).toBe(false);
  expect(matches(`${'**/a/'.repeat(100)}b`, `${'a/'.repeat(1000)}c`)).toBe(false);
});

test('braces that multiply, and a way out of the folder, are refused', () => {
  expect(() => compileGlobs(['{a,b}'.repeat(200)])).toThrow(/spelled out/);
  expect(() => compileGlobs(['{,}'.repeat(300)])).toThrow(/spelled out/);
  expect(() => compileGlobs(['a/{..,b}/c'])).toThrow(/leads outside/);
});
