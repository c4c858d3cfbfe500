import { execFileSync } from 'node:child_process';
import { chmodSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { unsentHint } from '../../../workers/attempt/workspace/unsent-hint.js';
import { planned } from '../../support/planned.js';
import { tempFolder } from '../../support/temp-folder.js';

const plannedIn = (folder: string) => planned('. -- python t.py', folder);
const sentFrom = async (folder: string) =>
  (await plannedIn(folder)).sent.filter((path) => !/ignore$/.test(path));

it('the request names what was left out but for caches, and the remedy that a job offers sends it', async () => {
  const folder = tempFolder({
    ...{ 'src/t.py': '', 'src/local.py': '', 'src/a.pyc': '', 'data/a.csv': '', '.ruff_cache/a': '' },
    '.gitignore': 'local.py\n*.pyc\n*.csv\n.ruff_cache\n',
  });
  execFileSync('git', ['init'], { cwd: folder, stdio: 'pipe' });
  const { unsent_paths } = (await plannedIn(folder)).request;
  expect(unsent_paths).toEqual(['data/', 'src/local.py']);
  const remedies = ["No such file: 'data/a.csv'", "No module named 'local'"].map(
    (error) => /"(!.*)" in \.batonignore/.exec(unsentHint(unsent_paths ?? [], error))?.[1],
  );
  writeFileSync(join(folder, '.batonignore'), remedies.join('\n'));
  expect(await sentFrom(folder)).toEqual(['data/a.csv', 'src/local.py', 'src/t.py']);
});

it('scripts with CRLF are sent with LF, and a line says so; other files stay as they are', async () => {
  const folder = tempFolder({
    'a.sh': 'echo a\r\n',
    tool: '#!/bin/sh\r\n',
    'rows.csv': 'a\r\n',
    'b.sh': 'echo b\n',
  });
  chmodSync(join(folder, 'tool'), 0o755);
  const { files, notes } = await plannedIn(folder);
  const changed = files.flatMap(({ path, content }) => (content ? [[path, String(content)]] : []));
  expect(Object.fromEntries(changed)).toEqual({ 'a.sh': 'echo a\n', tool: '#!/bin/sh\n' });
  expect(notes).toEqual([expect.stringMatching(/^a\.sh has CRLF/), expect.stringMatching(/^tool has CRLF/)]);
});

it('a script that is sent alone is warned of the neighbour that it imports', async () => {
  const { request, notes } = await planned('t.py', {
    ...{ 't.py': 'import os, sys\nfrom helper import f\nopen("rows.csv")' },
    ...{ 'helper.py': '', 'rows.csv': '', 'other.py': '' },
  });
  expect(request.unsent_paths).toEqual(['helper.py', 'rows.csv']);
  expect(notes).toEqual([
    expect.stringMatching(/t\.py imports helper, but .*: baton run \. -- python3 t\.py$/),
  ]);
});

it.each([
  ["FileNotFoundError: [Errno 2] No such file or directory: 'data/train.csv'", 'data/'],
  ["FileNotFoundError: [Errno 2] No such file or directory: 'data'", 'data/'],
  ["FileNotFoundError: Unable to find '/work/attempts/j1/job/data/train.csv'", 'data/'],
  ['FileNotFoundError: ./conf/local.yaml not found.', 'conf/local.yaml'],
  ['cat: conf/local.yaml: No such file or directory', 'conf/local.yaml'],
  ["ModuleNotFoundError: No module named 'pkg.models'", 'src/pkg/models/'],
  ["ModuleNotFoundError: No module named 'helper'", 'helper.py'],
  ["python: can't open file '/baton/job/helper.py': [Errno 2] No such file or directory", 'helper.py'],
  ['ValueError: data is missing a column', null],
  ["No such file or directory: '/mnt/data/train.csv'", null],
  ["No such file or directory: 'database/a'", null],
  ["loading data/train.csv\nKeyError: 'label' not found", null],
])('the error %j is about %s', (error, path) => {
  const hint = unsentHint(['data/', 'conf/local.yaml', 'src/pkg/models/', 'helper.py'], error);
  expect(/^\n(\S+) was not sent with the job/.exec(hint)?.[1] ?? null).toBe(path);
});
