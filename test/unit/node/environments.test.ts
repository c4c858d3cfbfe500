import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { tarOf, writeWheel } from '../../support/archives.js';
import { QUICK_PYTHON } from '../../support/python.js';
import { tempFolder } from '../../support/temp-folder.js';
import { openTestNode, PYTHON, SANDBOXES, type TestNode } from '../../support/test-node.js';
import { canHave, toolPath, UV } from '../../support/tools.js';

const wheels = tempFolder();
writeWheel(
  wheels,
  'alpha',
  'def main():\n    import importlib.util as u; print(int(bool(u.find_spec("beta"))))',
);
writeWheel(wheels, 'beta', '');
writeWheel(wheels, 'gamma', 'import nodeonly', 'nodeonly');

const uv = (await canHave(UV)) ? await toolPath(UV) : null;
const SYSTEM_PATH = ['/usr/bin', '/bin'].join(delimiter);
const OFFLINE = {
  PATH: uv ? dirname(uv) + delimiter + SYSTEM_PATH : SYSTEM_PATH,
  PIP_NO_INDEX: '1',
  PIP_FIND_LINKS: wheels,
};

const importable = (...names: string[]) =>
  `import importlib.util as u, json; print(json.dumps([n for n in ${JSON.stringify(names)} if u.find_spec(n)]))`;

describe.each(SANDBOXES)('with sandbox %s', (sandbox) => {
  let node: TestNode;
  beforeAll(async () => {
    node = await openTestNode({ env: { ...OFFLINE, BATON_SANDBOX: sandbox } });
  });
  afterAll(() => node.close());

  test('jobs with the same requirements share one build, however the file was saved', async () => {
    const texts = ['alpha\n', '\uFEFF# mine\r\nalpha  # too\r\n', 'alpha'];
    const runs = await Promise.all(
      texts.map((requirements) => node.run({ command: ['alpha'], requirements })),
    );
    expect(runs.map((run) => run.code)).toEqual([0, 0, 0]);
    const builders = runs.filter((run) => run.log.includes('Installing'));
    expect(builders).toHaveLength(1);
    expect(builders[0]?.log).toContain(`with ${uv ? 'uv' : 'pip'}`);
    expect(`${builders[0]?.stdout}${builders[0]?.stderr}`).toMatch(/alpha.{1,2}1\.0/);
  });

  test("what a setup command installs is seen by the environment's commands, and by no other job", async () => {
    const spec = { command: ['alpha'], requirements: 'alpha' };
    expect(await node.printed({ ...spec, setup_command: 'pip install -q beta' })).toBe(1);
    expect(await node.printed(spec)).toBe(0);
  });

  test('requirements may name files of the project', async () => {
    const wheel = readFileSync(join(wheels, 'beta-1.0-py3-none-any.whl'), 'latin1');
    const code = await node.blob(
      'project',
      tarOf({ 'base.txt': 'alpha', 'w/beta-1.0-py3-none-any.whl': wheel }),
    );
    const requirements = '-r base.txt\nw/beta-1.0-py3-none-any.whl';
    expect(await node.printed({ code, requirements, command: ['alpha'] })).toBe(1);
  });
});

describe('requirements files', () => {
  let node: TestNode;
  beforeAll(async () => {
    node = await openTestNode({ env: { ...OFFLINE, BATON_SANDBOX: SANDBOXES.at(-1) } });
  });
  afterAll(() => node.close());
  const command = ['python', '-c', importable('alpha', 'beta', 'private', 'setuptools')];
  const hasSetuptools = execFileSync(QUICK_PYTHON, ['-c', 'import sys; print(sys.version_info < (3, 12))']);
  const asInVenv = String(hasSetuptools).startsWith('True') ? ['setuptools'] : [];

  test('that include each other are built once for their content, with what python -m venv has', async () => {
    const run = async (base: string, script: string) => {
      const files = { 'my deps/all.txt': '-r base.txt', 'my deps/base.txt': base, 'train.py': script };
      const code = await node.blob('project', tarOf(files));
      const { stdout, log } = await node.run({ code, command, requirements: '-r "my deps/all.txt"' });
      return [JSON.parse(stdout), log.includes('Installing')];
    };
    expect(await run('alpha', '1')).toEqual([['alpha', ...asInVenv], true]);
    expect(await run('alpha', '2')).toEqual([['alpha', ...asInVenv], false]);
    expect(await run('beta', '2')).toEqual([['beta', ...asInVenv], true]);
  });

  test("are installed with the job's own settings, which no other job's build gets", async () => {
    const own = tempFolder();
    writeWheel(own, 'private', '');
    const name = 'private-1.0-py3-none-any.whl';
    const code = await node.blob(
      'project',
      tarOf({ [`w/${name}`]: readFileSync(join(own, name), 'latin1'), 'uv.toml': 'not toml' }),
    );
    const spec = { code, command, requirements: 'private' };
    expect(await node.printed({ ...spec, env: { PIP_FIND_LINKS: 'w' } })).toEqual(['private', ...asInVenv]);
    await expect(node.run(spec)).rejects.toThrow(/private.*(not found|No matching)|No matching.*private/s);
  });
});

test("a package that does not exist fails the job with the installer's words", async () => {
  const node = await openTestNode({ env: OFFLINE });
  onTestFinished(node.close);
  await expect(node.run({ command: ['true'], requirements: 'missing-package' })).rejects.toMatchObject({
    code: 'setup_failed',
    message: expect.stringMatching(/^installing the requirements exited with code 1:.*missing-package/s),
  });
  expect(readdirSync(join(node.workDir, 'cache/entries'))).toEqual([]);
});

test('a build that is cancelled halfway is not used by the job that waited for it', async () => {
  const wheel = readFileSync(join(wheels, 'beta-1.0-py3-none-any.whl'));
  let stalling = true;
  const server = createServer((socket) => {
    socket.on('error', () => {});
    socket.once('data', (request) => {
      if (stalling) return server.emit('stalled');
      const head = `HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: ${wheel.length}\r\n\r\n`;
      socket.end(
        Buffer.concat([Buffer.from(head), String(request).startsWith('GET') ? wheel : Buffer.alloc(0)]),
      );
    });
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  const stalled = new Promise((resolve) => server.once('stalled', resolve));
  const node = await openTestNode({ env: OFFLINE });
  onTestFinished(node.close);
  const requirements = `http://127.0.0.1:${(server.address() as { port: number }).port}/beta-1.0-py3-none-any.whl`;

  const first = node.attempt({ command: ['true'], requirements });
  const firstEnd = first.start().catch((error) => error);
  await stalled;
  const second = node.attempt({ training_script: 'import beta', requirements });
  const secondStart = second.start();
  await second.untilPrinted('Waiting for another job');
  stalling = false;
  first.cancel.abort('cancelled');
  expect(await firstEnd).toBe('cancelled');
  expect(await (await secondStart).exited).toMatchObject({ code: 0 });
  expect(readdirSync(join(node.workDir, 'cache/entries'))).toHaveLength(1);
});

test("a job uses the worker's own packages without requirements, or with them on request", async () => {
  const venv = tempFolder();
  execFileSync(PYTHON, ['-m', 'venv', '--without-pip', venv]);
  const own = tempFolder();
  writeWheel(own, 'nodeonly', '');
  const site = join(venv, 'lib', readdirSync(join(venv, 'lib'))[0] ?? '', 'site-packages');
  execFileSync(PYTHON, ['-m', 'zipfile', '-e', join(own, 'nodeonly-1.0-py3-none-any.whl'), site]);
  // The settings come from a pip.conf here, which a sandbox cannot read.
  const config = join(
    tempFolder({ 'pip.conf': `[global]\nno-index = true\nfind-links =\n  ${wheels}\n` }),
    'pip.conf',
  );
  const env = {
    PATH: SYSTEM_PATH,
    PIP_NO_INDEX: undefined,
    PIP_FIND_LINKS: undefined,
    PIP_CONFIG_FILE: config,
  };
  const node = await openTestNode({
    env: { ...env, BATON_PYTHON: join(venv, 'bin/python'), BATON_SANDBOX: SANDBOXES.at(-1) },
  });
  onTestFinished(node.close);
  const command = ['python', '-c', importable('nodeonly', 'beta', 'gamma')];
  expect(await node.printed({ command })).toEqual(['nodeonly']);
  expect(await node.printed({ command, requirements: 'beta' })).toEqual(['beta']);
  const requirements = '# baton: use-worker-packages\ngamma';
  expect(await node.printed({ command, requirements })).toEqual(['nodeonly', 'gamma']);
});
