import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { readPoolsFile } from '../../functions/pools/pools-file.js';
import { UserError } from '../../shared/runtime/errors.js';

const folder = mkdtempSync(join(tmpdir(), 'baton-pools-file-'));
const path = join(folder, 'pools.yaml');
afterAll(() => rmSync(folder, { recursive: true }));

writeFileSync(join(folder, 'start.sh'), '#!/bin/sh\n', { mode: 0o755 });
writeFileSync(join(folder, 'plain.sh'), '#!/bin/sh\n', { mode: 0o644 });
writeFileSync(join(folder, 'windows.sh'), '#!/bin/sh\r\ntrue\r\n', { mode: 0o755 });
writeFileSync(join(folder, 'marked.sh'), '\uFEFF#!/bin/sh\n', { mode: 0o755 });
mkdirSync(join(folder, 'scripts'));

const LEAST = `pools:
  - name: spot
    join_url: https://head.example.org/
    max: 8
    start: ./start.sh
    stop: true
    list: ls machines | sort
`;

function read(text: string | Buffer) {
  writeFileSync(path, text);
  return readPoolsFile(path);
}

/** With these lines from line 8 on. */
const plus = (...lines: string[]) => LEAST + lines.map((line) => `    ${line}\n`).join('');

test('a pool that says the least gets the defaults', async () => {
  expect(await read(LEAST)).toEqual([
    {
      name: 'spot',
      offers: { gpus: 0, vram_gb: 0, ram_gb: null, disk_gb: null, slots: 1, labels: {}, mounts: [] },
      joinUrl: 'https://head.example.org',
      min: 0,
      max: 8,
      idleMs: 300_000,
      commandTimeoutMs: 120_000,
      joinTimeoutMs: 900_000,
      lostMs: 600_000,
      start: './start.sh',
      stop: 'true',
      list: 'ls machines | sort',
      folder,
      env: {},
    },
  ]);
});

test('every key is read, and labels and variables stay as they were typed', async () => {
  const [pool] = await read(
    plus(
      'offers: { gpus: 4, vram_gb: 23.5, ram_gb: "64", disk_gb: 500, labels: { cuda: 12.10, x: true }, mounts: /data/ }',
      'min: 2',
      'idle_seconds: 0',
      'command-timeout-seconds: 0.25',
      'join_timeout_seconds: 3600',
      'lost_seconds: 1.5',
      'env: { ACCOUNT: 007, TIME: 04:00:00, SPOT: no, EMPTY: "", BATON_SLOTS: 2 }',
    ),
  );
  expect(pool).toMatchObject({
    min: 2,
    idleMs: 0,
    commandTimeoutMs: 250,
    joinTimeoutMs: 3_600_000,
    lostMs: 1500,
  });
  expect(pool?.offers).toEqual({
    gpus: 4,
    vram_gb: 23.5,
    ram_gb: 64,
    disk_gb: 500,
    slots: 4,
    labels: { cuda: '12.10', x: 'true' },
    mounts: ['/data'],
  });
  expect(pool?.env).toEqual({ ACCOUNT: '007', TIME: '04:00:00', SPOT: 'no', EMPTY: '', BATON_SLOTS: '2' });
});

test('pools share what they have in common through anchors and merge keys', async () => {
  const pools = await read(`
common: &common { join_url: "http://head:3000", max: 2, start: "true", stop: "true", list: "true" }
pools:
  - &small
    <<: *common
    name: small
    offers: &offers { gpus: 1, vram_gb: 24 }
  - <<: *small
    name: large
    max: 0
    offers: { <<: *offers, gpus: 8 }
`);
  expect(pools).toMatchObject([
    { name: 'small', max: 2, offers: { gpus: 1, vram_gb: 24, slots: 1 } },
    { name: 'large', max: 0, joinUrl: 'http://head:3000', offers: { gpus: 8, vram_gb: 24, slots: 8 } },
  ]);
});

const WITH_BLOCK = plus('env: [A=b=c]').replace('stop: true', 'stop: |\n      cd /\n      true');
test.each([
  ['with CRLF and a BOM', `\uFEFF${WITH_BLOCK.replaceAll('\n', '\r\n')}`],
  ['in UTF-16', Buffer.from(`\uFEFF${WITH_BLOCK}`, 'utf16le')],
  ['in a code fence', `\`\`\`yaml\n${WITH_BLOCK}\`\`\`\n`],
  ['with the no-break spaces of a web page', WITH_BLOCK.replace('  - name: ', '\u00a0 - name:\u00a0')],
  ['as a bare list', WITH_BLOCK.replace('pools:\n', '')],
  ['without the dash', WITH_BLOCK.replace('- ', '  ')],
])('a file %s reads like a clean one', async (_, text) => {
  const clean = await read(WITH_BLOCK);
  expect(clean).toMatchObject([{ stop: 'cd /\ntrue', env: { A: 'b=c' } }]);
  expect(await read(text)).toEqual(clean);
});

test('a file may have all of its pools commented out', async () => {
  expect(await read('pools:\n#  - name: spot\n')).toEqual([]);
});

test.each(['sh plain.sh', 'cd scripts && ./missing.sh', './$SCRIPT', '/opt/missing.sh', './start.sh --fast'])(
  'what "%s" runs is left to the shell',
  async (command) => {
    expect(await read(LEAST.replace('./start.sh', command))).toMatchObject([{ start: command }]);
  },
);

const MANY_LABELS = Array.from({ length: 257 }, (_, index) => `l${index}: x`).join(', ');
test.each<[string, number, string]>([
  ['it describes no pool', 1, '# nothing yet\n'],
  ['unknown key "pool" in a pools file. Did you mean "pools"?', 1, LEAST.replace('pools', 'pool')],
  ['It belongs to a pool', 8, `${LEAST}min: 1\n`],
  ['each starting with "- name:"', 1, 'pools:\n  spot:\n    max: 1\n'],
  ['a second document starts here; list the pools', 8, `${LEAST}---\n${LEAST}`],
  ['this key is given twice', 8, plus('max: 2')],
  ['Did you mean "idle_seconds"?', 8, plus('idle: 5')],
  ['Did you mean "gpus"?', 9, plus('offers:', '  gpu: 1')],
  ['It belongs under "offers"', 8, plus('gpus: 1')],
  ['It belongs to the pool', 9, plus('offers:', '  min: 1')],
  ['a pool needs "max"', 2, LEAST.replace('    max: 8\n', '')],
  ['a pool needs "stop"', 6, LEAST.replace(' true', '')],
  ['stop must be a single value', 6, LEAST.replace('true', '[scancel, x]')],
  ['name must be up to 32 letters', 2, LEAST.replace('spot', 'my pool')],
  ['name must be up to 32 letters', 2, LEAST.replace('spot', 'a'.repeat(33))],
  ['an earlier pool is also named "spot"', 8, LEAST + LEAST.replace('pools:\n', '')],
  ['join_url must be an http or https URL', 3, LEAST.replace('https://', '')],
  ['join_url must be an http or https URL', 3, LEAST.replace('head.example.org', '$HEAD:3000')],
  ['max must be a whole number from 0 to 1000, not "1001"', 4, LEAST.replace('8', '1001')],
  ['min (9) is above max (8)', 8, plus('min: 9')],
  ['idle_seconds must be a number of seconds', 8, plus('idle_seconds: 5m')],
  ['lost_seconds must be a number of seconds', 8, plus('lost_seconds: 0')],
  ['ram_gb must be a number of gigabytes', 8, plus('offers: { ram_gb: 512M }')],
  ['so it needs "gpus"', 8, plus('offers: { vram_gb: 24 }')],
  ['slots must be a whole number from 1 to 256', 8, plus('offers: { slots: 0 }')],
  ['must be an absolute path', 10, plus('offers:', '  mounts:', '    - ~/data')],
  ['longer name or value', 8, plus(`offers: { labels: { a: ${'x'.repeat(1025)} } }`)],
  ['more labels than a worker can have', 8, plus(`offers: { labels: { ${MANY_LABELS} } }`)],
  ['env: "MY-VAR" is no variable name', 9, plus('env:', '  MY-VAR: 1')],
  ['env: "BATON_TOKEN" is set by Baton', 9, plus('env:', '  BATON_TOKEN: x')],
  ['env: "REGION" has no value', 9, plus('env:', '  REGION:')],
  [`start: there is no ${folder}/missing.sh`, 5, LEAST.replace('start.sh', 'missing.sh up')],
  ['plain.sh is not executable', 5, LEAST.replace('start.sh', 'plain.sh')],
  ['windows.sh has Windows line ends', 5, LEAST.replace('start.sh', 'windows.sh')],
  ['marked.sh starts with a byte order mark', 5, LEAST.replace('start.sh', 'marked.sh')],
  ['scripts is not a file', 5, LEAST.replace('start.sh', 'scripts')],
  ['write ./start.sh', 5, LEAST.replace('./', '')],
])('a bad file says: %s (line %i)', async (words, line, text) => {
  const error = await read(text).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toContain(`${path}, line ${line}: `);
  expect(error.message).toContain(words);
});

test('a missing file is named', async () => {
  await expect(readPoolsFile(join(folder, 'none.yaml'))).rejects.toThrow(
    `Cannot read the pools file ${folder}/none.yaml: there is no such file.`,
  );
});
