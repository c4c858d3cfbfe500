import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { cleanEnv, QUICK_SETTINGS, runBaton } from '../support/baton.js';
import { tempFolder } from '../support/temp-folder.js';
import { isAlive, TestProcess } from '../support/test-process.js';
import { until } from '../support/until.js';

function privateEnv() {
  return { ...cleanEnv(), ...QUICK_SETTINGS, BATON_WORK_DIR: tempFolder(), TMPDIR: tempFolder() };
}

/** A program that uses the package by its name, as a user's does. */
function program(source: string, env = privateEnv()) {
  const argv = [
    process.execPath,
    '--input-type=module',
    '-e',
    `import { startLocal } from 'baton-grid';\n${source}`,
  ];
  return new TestProcess('program', argv, { env });
}

it('runs the sweep example', async () => {
  const example = new TestProcess('sweep', [process.execPath, 'examples/sweep/sweep.mjs', '--local'], {
    env: privateEnv(),
  });
  expect((await example.exited).code).toBe(0);
  expect(example.stdout).toContain('The best learning rate is 0.3,');
});

it('fails its jobs once all workers are gone, and ends with a program that never stops it', async () => {
  const env = privateEnv();
  const driver = program(
    `const baton = await startLocal();
     const running = await baton.submit({ training_script: 'print("up"); import time; time.sleep(600)' });
     const queued = await baton.submit({ training_script: 'pass' });
     for await (const { text } of running.logs()) if (text === 'up') break;
     process.kill(baton.workerProcesses[0].pid, 'SIGKILL');
     for (const job of [running, queued]) console.log((await job.wait()).error_code);`,
    env,
  );
  expect((await driver.exited).code).toBe(0);
  expect(driver.stdout).toBe('no_workers_left\nno_workers_left\n');
  await until(
    () => !readdirSync(env.TMPDIR).some((name) => name.startsWith('baton-local')),
    'its data to be removed',
  );
});

it('dies with a program that is killed', async () => {
  const driver = program(
    'console.log((await startLocal()).workerProcesses[0].pid); setInterval(() => {}, 1000);',
  );
  const [, pid] = await driver.untilOutput(/^(\d+)\n/);
  expect(isAlive(Number(pid))).toBe(true);
  await driver.kill();
  await until(() => !isAlive(Number(pid)), 'the worker to die');
});

it('baton run --local needs no server, and keeps the output', async () => {
  const cwd = tempFolder({
    'train.py': 'import os\nprint("hello")\nopen(os.environ["OUTPUT_DIR"] + "/model", "w").write("weights")',
  });
  const { code, stdout, stderr } = await runBaton(['run', '--local', 'train.py'], { cwd, env: privateEnv() });
  expect({ code, stdout }).toEqual({ code: 0, stdout: 'hello\n' });
  const [, folder = ''] = /Its output is in (\S+)/.exec(stderr) ?? [];
  expect(readFileSync(join(cwd, folder, 'model'), 'utf8')).toBe('weights');
});
