import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { listProject } from '../../shared/client/project-files.js';
import { tempFolder } from '../support/temp-folder.js';

const limits = { maxBytes: 1000 };
const sent = (folder: string) => listProject(folder, limits).files.map(({ path }) => path);

it('skips .git, virtual environments of any name, and old output, without counting their size', () => {
  const large = 'x'.repeat(5000);
  const folder = tempFolder({
    'train.py': '',
    '.git/objects/pack': large,
    'my-env/pyvenv.cfg': '',
    'my-env/lib/torch.so': large,
    'conda/conda-meta/history': large,
    'models/__pycache__/a.pyc': '',
    'models/output/keep.py': '',
    'output/last.pt': large,
  });
  expect(sent(folder)).toEqual(['models/output/keep.py', 'train.py']);
});

it('follows nested ignore files, and lets .batonignore overrule git', () => {
  const folder = tempFolder({
    '.gitignore': '*.csv\n/logs/\nlocal.py\n',
    '.batonignore': '!local.py\nnotes\n.*ignore\n',
    'a.csv': '',
    'B.CSV': '',
    'local.py': '',
    'logs/x': '',
    'notes/x': '',
    'src/.gitignore': '!labels.csv\n',
    'src/labels.csv': '',
    'src/logs/y': '',
    'src/other.csv': '',
  });
  expect(sent(folder)).toEqual(['B.CSV', 'local.py', 'src/labels.csv', 'src/logs/y']);
});

it('obeys the repository around the folder, unless that ignores the folder itself', () => {
  const repository = tempFolder({
    '.git/HEAD': '',
    '.gitignore': '.env\nscratch/\n',
    'project/.env': 'KEY=1',
    'project/train.py': '',
    'scratch/try.py': '',
  });
  expect(sent(join(repository, 'project'))).toEqual(['train.py']);
  expect(sent(join(repository, 'scratch'))).toEqual(['try.py']);
});

it.each([
  ['a BOM and CRLF', Buffer.from('\uFEFFdata\r\n.gitignore\r\n')],
  ['UTF-16', Buffer.from('\uFEFFdata\r\n.gitignore\r\n', 'utf16le')],
  ['a Latin-1 comment', Buffer.from('# données\ndata\n.gitignore', 'latin1')],
])('reads an ignore file with %s', (_, bytes) => {
  expect(sent(tempFolder({ '.gitignore': bytes, 'data/x': '', 'train.py': '' }))).toEqual(['train.py']);
});

it('sends links as links, and tells which lead outside', () => {
  const folder = tempFolder({ 'train.py': '' });
  symlinkSync('train.py', join(folder, 'main.py'));
  symlinkSync(tempFolder({ huge: 'x'.repeat(5000) }), join(folder, 'data'));
  expect(sent(folder)).toEqual(['data', 'main.py', 'train.py']);
  expect(listProject(folder, limits).outsideLinks).toEqual(['data']);
});

it('lists the biggest paths of a project that is too large', () => {
  const folder = tempFolder({
    'train.py': 'x',
    'data/a': 'x'.repeat(600),
    'data/b': 'x'.repeat(300),
    'old.pt': 'x'.repeat(500),
  });
  expect(() => sent(folder)).toThrow(/900 B {2}data\/\n +500 B {2}old\.pt\n.*\.batonignore/s);
});
