import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SecretMask } from '../../../workers/attempt/log/secret-mask.js';

// Few letters, so that secrets occur, overlap and nearly occur all the time.
const word = (minLength: number, maxLength: number) =>
  fc.string({ unit: fc.constantFrom('a', 'b', 'c'), minLength, maxLength });

/** The slow, obvious way: mark each character of each occurrence. Touching masks are merged. */
function masked(text: string, secrets: string[]) {
  const hidden = [...text].map((character, at) =>
    secrets.some((secret) => [...secret].some((_, back) => back <= at && text.startsWith(secret, at - back)))
      ? '*'
      : character,
  );
  return hidden.join('').replace(/\*+/g, '*');
}

test('however the text is split, every character of every secret is hidden, and nothing else', () => {
  fc.assert(
    fc.property(fc.array(word(1, 6), { maxLength: 3 }), fc.array(word(0, 7)), (secrets, pieces) => {
      const mask = new SecretMask(secrets);
      const shown = pieces.map((piece) => mask.next(piece)).join('') + mask.end();
      expect(shown).toBe(mask.whole(pieces.join('')));
      expect(shown.replace(/\*+/g, '*')).toBe(masked(pieces.join(''), secrets));
    }),
    { seed: 1, numRuns: 3000 },
  );
});

test('only what may be the start of a secret is held back', () => {
  const mask = new SecretMask(['secret']);
  expect([mask.next('loss 0.5\nsec'), mask.next('ond\nse'), mask.end()]).toEqual([
    'loss 0.5\n',
    'second\n',
    'se',
  ]);
});

test.for([
  ['in JSON', 'pa"ss\\word', '{"key": "pa\\"ss\\\\word"}', '{"key": "***"}'],
  ['in a URL', 'p@ss/word', 'https://me:p%40ss%2Fword@host', 'https://me:***@host'],
  ['without its newline', 'abc123\n', 'key=abc123;', 'key=***;'],
  ['line by line', '{\r\n  first-line-of-key\r\n}', '{ first-line-of-key }', '{ *** }'],
  ['only if it has any content', ' ', 'a b', 'a b'],
])('a secret is found %s', ([, secret = '', text = '', shown]) => {
  expect(new SecretMask([secret]).whole(text)).toBe(shown);
});
