import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { tempFolder } from '../../support/temp-folder.js';
import { bubblewrapWorks, openTestNode, PYTHON, type TestNode } from '../../support/test-node.js';

describe.runIf(bubblewrapWorks)('in the sandbox', () => {
  // The worst case: the operator mounts a folder that holds everything that must stay private.
  const mount = tempFolder({
    'data/set.csv': 'public',
    'store/object': 'hush',
    'home/notes': 'hush',
    'home/models/m': 'public',
    'credentials.ini': 'hush',
  });
  const alias = join(tempFolder(), 'alias');
  const elsewhere = tempFolder({ file: 'hush' });
  let node: TestNode;
  beforeAll(async () => {
    symlinkSync(mount, alias);
    node = await openTestNode({
      workDir: join(mount, 'work'),
      mounts: [alias, join(mount, 'home/models')],
      hiddenPaths: [join(mount, 'store')],
      env: {
        BATON_PYTHON: PYTHON,
        ...{ BATON_SANDBOX: 'bwrap', HOME: join(mount, 'home'), AWS_SECRET_ACCESS_KEY: 'hush' },
        AWS_SHARED_CREDENTIALS_FILE: join(mount, 'credentials.ini'),
      },
    });
  });
  afterAll(() => node.close());
  const shell = async (line: string, spec = {}) =>
    (await node.run({ command: ['sh', '-c', line], ...spec })).stdout;

  test("a job sees its mounts, but not the worker's home, credentials or store, nor other jobs", async () => {
    const other = node.attempt({
      command: ['sh', '-c', 'echo hush | tee output/a /tmp/a /dev/shm/a; sleep 600'],
    });
    await other.start();
    await other.untilPrinted('hush');
    const look = `find ${alias}/ ${mount} ${elsewhere} /dev/shm -type f -exec cat {} +; cat /tmp/a /proc/*/environ`;
    for (const seen of [await shell(look), await shell(':', { setup_command: `${look}; :` })]) {
      expect(seen.match(/public/g)).toHaveLength(3);
      expect(seen).not.toContain('hush');
    }
    await other.workspace.remove();
  });

  test('it sees only its own processes, and has no privileges', async () => {
    expect(await shell('echo /proc/[0-9]*; grep CapEff /proc/self/status')).toBe(
      '/proc/1 /proc/2\nCapEff:\t0000000000000000\n',
    );
  });

  test('it can write to its own folders and to shared memory, and nowhere else', async () => {
    const dataset = await node.blob('set.csv', 'rows');
    const own = ['./a', '$OUTPUT_DIR/a', '$HOME/a', '/tmp/a', '/dev/shm/a', '$HF_HOME/a'];
    const others = [
      '/a',
      '/etc/a',
      '/usr/a',
      `${alias}/data/a`,
      '$DATASET_PATH',
      '$INPUTS_DIR/a',
      '/baton/tools/a',
    ];
    const tries = [...own, ...others].map((path) => `touch ${path} && echo '${path}'`).join('; ');
    expect((await shell(tries, { dataset })).trim().split('\n')).toEqual(own);
  });

  test('paths are the same on every worker', async () => {
    const second = await openTestNode({ env: { BATON_SANDBOX: 'bwrap' } });
    onTestFinished(second.close);
    for (const each of [node, second]) {
      const command = ['sh', '-c', 'echo $PWD $OUTPUT_DIR $DATASET_PATH $INPUTS_DIR'];
      expect((await each.run({ command, dataset: await each.blob('d.csv', 'd') })).stdout).toBe(
        '/baton/job /baton/job/output /baton/inputs/dataset/d.csv /baton/inputs/jobs\n',
      );
    }
  });

  test('multiprocessing works', async () => {
    expect(
      await node.printed(
        'import multiprocessing as m\nif __name__ == "__main__":\n  with m.Pool(2) as p: print(p.map(abs, [-1, -2]))',
      ),
    ).toEqual([1, 2]);
  });
});

test('where bubblewrap does not work, auto says why and bwrap refuses to start', async () => {
  const PATH = tempFolder();
  symlinkSync('/usr/bin/false', join(PATH, 'bwrap'));
  const lines: string[] = [];
  const log = pino({}, { write: (line) => lines.push(line) });
  const node = await openTestNode({ env: { PATH, BATON_SANDBOX: 'auto' }, log });
  onTestFinished(node.close);
  expect(node.runtime.sandbox).toBe('none');
  expect(lines.join('')).toMatch(/No sandbox: bubblewrap .* A job can do all that this worker's user can/);
  await expect(openTestNode({ env: { PATH, BATON_SANDBOX: 'bwrap' } })).rejects.toMatchObject({
    name: 'UserError',
  });
});
