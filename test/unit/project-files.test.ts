import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import type { Draft } from '../../infra/cli/requests/draft.js';
import { unsentOfProject } from '../../infra/cli/requests/unsent.js';
import { listProject } from '../../shared/client/project-files.js';
import { tempFolder } from '../support/temp-folder.js';

/** By path. One that ends in a slash is an empty folder. */
type Files = Record<string, string | { hex?: string; link?: string; executable?: string }>;

interface Case {
  name: string;
  files: Files;
  /** Commands of git that run once the files are there, and files that are made after them. */
  git?: string[][];
  later_files?: Files;
  /** Git is then taken off PATH. */
  without_git?: boolean;
  /** The one to send, if it is not the top. */
  folder?: string;
  output_dir?: string;
  sent: string[];
  /** What is sent in place of the content on disk. */
  changed?: Record<string, string>;
  unsent_paths?: string[];
}

// The Python client runs the same cases.
const shared: { git_home: Record<string, string>; cases: Case[] } = JSON.parse(
  readFileSync(new URL('../support/project-cases.json', import.meta.url), 'utf8'),
);
const limits = { maxBytes: 1000 };
const sent = (folder: string) => listProject(folder, limits).files.map(({ path }) => path);

function make(root: string, files: Files = {}): void {
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name);
    mkdirSync(dirname(path), { recursive: true });
    if (name.endsWith('/')) mkdirSync(path);
    else if (typeof content === 'string') writeFileSync(path, content);
    else if (content.link) symlinkSync(content.link, path);
    else if (content.hex) writeFileSync(path, content.hex, 'hex');
    else writeFileSync(path, content.executable ?? '', { mode: 0o755 });
  }
}

afterEach(() => void vi.unstubAllEnvs());

it.for(shared.cases.map((each) => [each.name, each] as const))('%s', ([, each]) => {
  const [root, home] = [tempFolder(), tempFolder(shared.git_home)];
  vi.stubEnv('XDG_CONFIG_HOME', home);
  vi.stubEnv('GIT_CONFIG_GLOBAL', join(home, 'config'));
  vi.stubEnv('GIT_CONFIG_NOSYSTEM', '1');
  make(root, each.files);
  for (const words of each.git ?? []) execFileSync('git', words, { cwd: root, stdio: 'pipe' });
  make(root, each.later_files);
  if (each.without_git) vi.stubEnv('PATH', home);

  const list = listProject(join(root, each.folder ?? ''), { ...limits, outputDir: each.output_dir });
  expect(list.files.map(({ path }) => path)).toEqual(each.sent);
  const changed = list.files.flatMap(({ path, content }) => (content ? [[path, String(content)]] : []));
  expect(Object.fromEntries(changed)).toEqual(each.changed ?? {});
  if (each.unsent_paths)
    expect(unsentOfProject(list, { envFiles: [] } as unknown as Draft, new Set())).toEqual(each.unsent_paths);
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
    'output/not-counted.pt': 'x'.repeat(5000),
  });
  expect(() => sent(folder)).toThrow(/900 B {2}data\/\n +500 B {2}old\.pt\n.*\.batonignore/s);
});
