import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { DEFINITIONS } from '../../shared/config/definitions.js';
import { BATON_MAIN, baton, cleanEnv } from '../support/baton.js';
import { tempFolder } from '../support/temp-folder.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const read = (path: string) => readFileSync(join(root, path), 'utf8');
const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`),
].filter((path) => path.endsWith('.md'));

test('the settings table has every setting, with its flag and default', () => {
  const rows = [
    ...read('docs/settings.md').matchAll(/^\| `(BATON_\w+)`(?:, `(\S+)`)? *\| *(?:`(\S+)`)? *\|/gm),
  ].map((row) => row.slice(1).join(' '));
  const defined = Object.values(DEFINITIONS).map(({ variable, flag, fallback }) =>
    [variable, flag, fallback].join(' '),
  );
  expect(rows.sort()).toEqual(defined.sort());
});

test('links lead somewhere, npm scripts exist, and the README lists every page', () => {
  const { scripts } = JSON.parse(read('package.json'));
  const anchorsOf = (path) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const page of PAGES) {
    for (const [link, file, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
      const target = file ? join(dirname(page), file) : page;
      expect(existsSync(join(root, target)), `${page}: ${link}`).toBe(true);
      if (anchor) expect(anchorsOf(target), `${page}: ${link}`).toContain(anchor);
    }
    for (const [, script] of read(page).matchAll(/npm run (?:-s )?([\w:]+)/g))
      expect(scripts, page).toHaveProperty([script]);
    if (page !== 'README.md') expect(read('README.md')).toContain(`(${page})`);
  }
});

test("the README's commands work as typed", async () => {
  const [start, use] = [...read('README.md').matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block);
  expect(start).toMatch(/^baton up +#/m);
  const folder = tempFolder();
  symlinkSync(BATON_MAIN, join(folder, 'baton'));
  symlinkSync(join(root, 'examples'), join(folder, 'examples'));
  const up = baton(['up'], { env: { BATON_PORT: '0', BATON_DATA_DIR: tempFolder() } });
  try {
    const [, port] = await up.until(() => /http:\/\/127\.0\.0\.1:(\d+)/.exec(up.stdout), 'the banner');
    const env = {
      ...cleanEnv(),
      PATH: `${folder}:${process.env.PATH}`,
      BATON_URL: `http://127.0.0.1:${port}`,
    };
    const { stdout } = await promisify(execFile)('bash', ['-ec', use.replaceAll(':8080', `:${port}`)], {
      cwd: folder,
      env,
    });
    expect(stdout).toMatch(/step=5 loss=0.200.*COMPLETED.*"status":"queued"/s);
    expect(readFileSync(join(folder, 'out/result.json'), 'utf8')).toBe('{"steps": 5}');
  } finally {
    await up.terminate();
  }
});
