import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeManifest } from '../../../shared/checkpoint/decode-manifest.js';
import { encodeManifest, manifestFor } from '../../../shared/checkpoint/manifest-format.js';
import { sha256Hex } from '../../../shared/contracts/ids.js';
import type { Item } from '../../../workers/rounds/part.js';
import { unfollowedRename } from '../../../workers/rounds/renamed-saves.js';
import { Union } from '../../../workers/rounds/union.js';

const HEADER = { job_id: 'j', id: '1-0123456789ab-1', output_path: '/out' };

/** A file's size stands for its content. */
function file(path: string, size: number, pack = size): Item {
  const key = `${HEADER.id}/pack-${pack}.zip`;
  const facts = { path, mode: 0o644, mtime_us: 0, size, sha256: sha256Hex(String(size)) };
  return {
    ...facts,
    type: 'file',
    place: { pack: { kind: 'single', key, bytes: size, offset: 0 }, member: 0 },
  };
}

const folder = (path: string): Item => ({ path, type: 'folder', mode: 0o755, mtime_us: 0 });

type Part = Parameters<Union['after']>[0][number];
const part = (changes: Partial<Part> = {}): Part => ({
  written: [],
  found: [],
  moved: [],
  removed: [],
  rotated: [],
  ...changes,
});
const wrote = (...written: Item[]) => part({ written });

const stored = (union: Union) => decodeManifest(encodeManifest(union.manifest(HEADER)));

async function filesOf(union: Union, rank: number) {
  const { entries } = manifestFor(await stored(union), rank);
  return Object.fromEntries(
    entries.flatMap((entry) => (entry.type === 'file' ? [[entry.path, entry.size]] : [])),
  );
}

test('the same content is stored once, and a rank that wrote nothing gets the lowest writer’s', async () => {
  const union = new Union().after([
    part(),
    wrote(file('a', 1), file('b', 2)),
    wrote(file('a', 1, 9), file('b', 3)),
  ]);
  expect(await Promise.all([0, 1, 2].map((rank) => filesOf(union, rank)))).toEqual([
    { a: 1, b: 2 },
    { a: 1, b: 2 },
    { a: 1, b: 3 },
  ]);
  expect((await stored(union)).packs).toHaveLength(3);
});

test('the version of a rank that a smaller attempt lacks goes when that path is written again', async () => {
  const three = new Union().after([1, 2, 3].map((size) => wrote(file('a', size), file('b', size))));
  const two = Union.of(await stored(three)).after([wrote(file('a', 4)), wrote(file('a', 5))]);
  expect(await filesOf(two, 2)).toEqual({ a: 4, b: 3 });
});

test('a removed folder takes all along, but for what has just been written in one that is no numbered save', async () => {
  const before = new Union().after([part(), wrote(file('last/old', 1), file('step-1/old', 2))]);
  const after = before.after([
    part({ removed: ['last', 'step-1'], rotated: ['step-1'] }),
    wrote(file('last/new', 3), file('step-1/new', 4)),
  ]);
  expect(await filesOf(after, 1)).toEqual({ 'last/new': 3 });
});

test('a file that is moved to another pack does not come back if another member has deleted it', async () => {
  const before = new Union().after([wrote(file('a', 1), file('b', 2)), part()]);
  const after = before
    .after([part(), part({ removed: ['b'] })])
    .after([part({ moved: [file('a', 1, 7), file('b', 2, 8)] }), part()]);
  expect(await filesOf(after, 0)).toEqual({ a: 1 });
  expect((await stored(after)).packs.map(({ key }) => key)).toEqual([`${HEADER.id}/pack-7.zip`]);
});

test('whatever members write and delete, the manifest is sound, and each gets back what it has just written', async () => {
  const path = fc
    .array(fc.constantFrom('a', 'b'), { minLength: 1, maxLength: 3 })
    .map((names) => names.join('/'));
  const changes = fc.record({
    written: fc.uniqueArray(fc.tuple(path, fc.integer({ min: 1, max: 4 })), {
      selector: ([at]) => at,
      maxLength: 3,
    }),
    removed: fc.array(path, { maxLength: 2 }),
  });
  const rounds = fc.array(fc.array(changes, { minLength: 2, maxLength: 3 }), { minLength: 1, maxLength: 5 });
  await fc.assert(
    fc.asyncProperty(rounds, async (all) => {
      let union = new Union();
      for (const round of all) {
        // Files end in ".f", so that no name is a file for one member and a folder for another.
        const parts = round.map(({ written, removed }) =>
          part({
            written: written.map(([at, size]) => file(`${at}.f`, size)),
            removed: removed.flatMap((at) => [at, `${at}.f`]),
          }),
        );
        union = Union.of(await stored(union.after(parts)));
        for (const [rank, { written }] of round.entries())
          expect(await filesOf(union, rank)).toMatchObject(
            Object.fromEntries(written.map(([at, size]) => [`${at}.f`, size])),
          );
      }
    }),
    { seed: 1, numRuns: 80 },
  );
});

test('where one made a file and another a folder, the lowest rank’s stands', async () => {
  const parts = [wrote(file('a', 1)), wrote(folder('a'), file('a/b', 2))];
  expect(await filesOf(new Union().after(parts), 1)).toEqual({ a: 1 });
  expect(await filesOf(new Union().after(parts.reverse()), 1)).toEqual({ 'a/b': 2 });
});

const saveIn = (path: string, rank: number) => [
  folder(path),
  file(`${path}/shard-${rank}`, rank + 1),
  file(`${path}/rng`, rank + 10),
];
const wholeSave = (path: string) => ({ [`${path}/shard-0`]: 1, [`${path}/shard-1`]: 2, [`${path}/rng`]: 11 });

test.each([
  ['tmp-checkpoint-5', 'checkpoint-5'],
  ['run/step_5.tmp', 'run/step_5'],
  ['5.orbax-checkpoint-tmp-0', '5'],
])('what others wrote in %s goes along to %s, though no listing showed the rename', async (from, to) => {
  const union = new Union().after([wrote(...saveIn(to, 0)), wrote(...saveIn(from, 1))]);
  expect(await filesOf(union, 1)).toEqual(wholeSave(to));
});

test.each([
  ['tmp-checkpoint-5', 'checkpoint-5'],
  ['last.tmp', 'last'],
])('what others stored in %s goes along to %s', async (from, to) => {
  const before = new Union().after([
    wrote(...saveIn(from, 0), file(`${from}/lock`, 9)),
    wrote(...saveIn(from, 1)),
  ]);
  const removed = [...saveIn(from, 0).map(({ path }) => path), `${from}/lock`];
  const after = before.after([part({ written: saveIn(to, 0), removed }), part()]);
  expect(await filesOf(after, 1)).toEqual(wholeSave(to));
  expect(after.has(from)).toBe(false);
});

test('a folder that only looks renamed stays as it is', async () => {
  const before = new Union().after([wrote(folder('step-1.tmp'), file('step-1.tmp/a', 1)), part()]);
  const after = before.after([
    part({
      written: ['step-1', 'out', 'step-2', 'step-2.tmp'].map(folder),
    }),
    wrote(file('out.tmp/a', 2), file('step-2.tmp/a', 3), file('step-1-temp-1/a', 4)),
  ]);
  expect(await filesOf(after, 1)).toEqual({
    'step-1.tmp/a': 1,
    'out.tmp/a': 2,
    'step-2.tmp/a': 3,
    'step-1-temp-1/a': 4,
  });
});

test.each([
  ['a rename to another name', 'best', [], 'step-1'],
  ['a rotation', 'step-2', [], undefined],
  ['a rename on every node', 'best', ['step-1/shard-1', 'step-1/rng'], undefined],
  ['a deletion with no new folder', 'logs', [], undefined],
])('%s is warned of only if it may have lost files', (_, made, removedByOther, told) => {
  const before = new Union().after([
    wrote(folder('logs'), ...saveIn('step-1', 0)),
    wrote(...saveIn('step-1', 1)),
  ]);
  const parts = [
    part({ written: saveIn(made, 0), removed: ['step-1'], rotated: ['step-1'] }),
    part({ removed: removedByOther }),
  ];
  expect(unfollowedRename(parts, before, before.after(parts).items)).toBe(told);
});
