import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { randomToken } from '../../../shared/contracts/ids.js';
import { MIB } from '../../../shared/runtime/units.js';
import { onLinux } from '../../support/abilities.js';
import { WAIT_FOR_SIGNAL } from '../../support/python.js';
import { resultOf, runningJob, UNTIL_STOPPED } from '../../support/running-job.js';
import {
  openTestNode,
  processesWith,
  SANDBOXES,
  stubbornGrandchild,
  type TestNode,
} from '../../support/test-node.js';
import { until } from '../../support/until.js';

describe.runIf(onLinux()).each(SANDBOXES)('a command beside the script, with sandbox %s', (sandbox) => {
  let node: TestNode;
  beforeAll(async () => {
    node = await openTestNode({ env: { BATON_SANDBOX: sandbox, WORKER_ONLY: 'private' } });
  });
  afterAll(() => node.close());

  test("has the script's folder, variables, namespaces and rights, and no descriptor of Baton's", async () => {
    const look = `pwd; env | grep -v ^BATON_HOOKS_DIR | sort; readlink /proc/self/ns/*; grep -E '^(Cap|NoNewPrivs|[UG]id|SigIgn|SigBlk)' /proc/self/status`;
    const job = await runningJob(
      node,
      { command: ['sh', '-c', `${look}; echo ready; exec sleep 600`], env: { COLOUR: 'red' } },
      { secrets: { KEY: 'hush' } },
    );
    const { stdout } = await job.shell(look);
    expect(`${stdout}ready\n`).toBe(job.seen.stdout);
    expect(stdout).toMatch(/COLOUR=red.*KEY=hush/s);
    expect(stdout).not.toContain('WORKER_ONLY');
    expect((await job.shell('ls /proc/self/fd')).stdout).toBe('0\n1\n2\n3\n');
  });

  test('carries any bytes, and reports how it ended', async () => {
    const job = await runningJob(node);
    const bytes = randomBytes(3 * MIB);
    const cat = await job.start('cat; echo done >/dev/stderr; exit 3');
    cat.stdin.end(bytes);
    const [echoed, said] = await Promise.all([buffer(cat.stdout), buffer(cat.stderr)]);
    expect([echoed.equals(bytes), String(said), await cat.exited]).toEqual([true, 'done\n', 3]);

    const deaf = await job.start('kill -TERM $$');
    await once(deaf.stdin.end(bytes), 'finish');
    expect(await deaf.exited).toBe(143);
    expect(await resultOf(await job.access.run({ command: ['no-such-program'] }))).toEqual({
      ...{ stdout: '', status: 127 },
      stderr: expect.stringContaining('cannot run "no-such-program": there is no such program'),
    });
    expect((await resultOf(await job.access.run({ command: ['/etc/passwd'] }))).status).toBe(126);
    await expect(job.access.run({ command: ['a\0b'] })).rejects.toThrow('NUL');
    expect(job.seen).toMatchObject({ stdout: 'ready\n', stderr: '' });
  });

  test('gives a shell a terminal with a size, Ctrl-C and job control', async () => {
    const { access } = await runningJob(node);
    const shell = await access.run({ command: [], terminal: { columns: 100, rows: 30, term: 'vt100' } });
    let screen = '';
    shell.stdout.on('data', (chunk) => {
      screen += chunk;
    });
    const type = async (keys: string, expected: RegExp) => {
      screen = '';
      shell.stdin.write(keys);
      await until(
        () => expected.test(screen),
        () => `${expected} in ${JSON.stringify(screen)}`,
      );
    };
    await type('echo $TERM $(stty size)\n', /vt100 30 100/);
    shell.resize({ columns: 50, rows: 20 });
    await type('stty size\n', /20 50/);
    const sleeper = `python -c 'import time; print("asleep".upper()); ${WAIT_FOR_SIGNAL}'\n`;
    await type(sleeper, /ASLEEP/);
    await type('\x03', /KeyboardInterrupt/);
    await type(sleeper, /ASLEEP/);
    await type('\x1a', /Stopped/);
    await type('bg\n', /&/);
    shell.stdin.write('exit 5\n');
    await once(shell.stdout, 'end');
    expect(await shell.exited).toBe(5);
  });

  test('takes its detached descendants along when it is killed, and when the script ends', async () => {
    const job = await runningJob(node);
    const [first, second] = [randomToken(), randomToken()];
    const [killed, left] = await Promise.all(
      [first, second].map(async (mark) => {
        const command = await job.access.run({ command: ['python', '-'] });
        command.stdin.end(`${stubbornGrandchild(mark)}${mark === first ? 'time.sleep(600)' : ''}`);
        await once(command.stdout, 'data');
        return command;
      }),
    );
    expect(await left?.exited).toBe(0);
    killed?.kill();
    expect(await killed?.exited).toBe(137);
    await until(() => processesWith(first).length === 0, 'the first grandchild to die');
    expect(processesWith(second)).toHaveLength(1);

    await job.start('touch stop');
    expect(await job.script.exited).toMatchObject({ code: 0, leftProcesses: false, signalledByBaton: false });
    expect(processesWith(second)).toEqual([]);
    await expect(job.start('true')).rejects.toThrow('has ended');
  });

  test('is not taken for a part of the script, even as an orphan', async () => {
    const job = await runningJob(node);
    const orphan = `
import os, signal, sys
if os.fork():
    os._exit(0)
signal.signal(signal.SIGTERM, lambda *_: None)
held = open("held", "w")
while True:
    print(flush=True)`;
    const command = await job.access.run({ command: ['env', 'LOCAL_RANK=0', 'python', '-c', orphan] });
    await Promise.all([command.exited, once(command.stdout, 'data')]);
    expect(await job.script.handlesTermination()).toBe(false);
    const { ino } = statSync(join(job.workspace.jobDir, 'held'), { bigint: true });
    expect((await job.script.filesOpenForWriting()).map((file) => file.ino)).not.toContain(ino);
    await job.script.whilePaused(async () => {
      for (let chunks = 0; chunks < 20; chunks++) await once(command.stdout, 'data');
    });
    job.script.terminate();
    expect(await job.script.exited).toMatchObject({ signal: 'SIGTERM', leftProcesses: false });
  });

  test("holds up neither the script's log nor its end when nobody reads it, or it reads nothing", async () => {
    const job = await runningJob(node, `${UNTIL_STOPPED}print("x" * 1_000_000)`);
    const flood = await job.start('yes');
    flood.stdin.write(Buffer.alloc(4 * MIB));
    await once(flood.stdout, 'readable');
    expect((await job.shell('head -c 5000000 /dev/zero')).stdout).toHaveLength(5_000_000);
    expect(flood.stdout.readableLength).toBeLessThan(MIB);
    expect(flood.stdin.writableLength).toBe(4 * MIB);

    await job.start('touch stop');
    expect(await job.script.exited).toMatchObject({ code: 0, leftProcesses: false });
    expect(job.seen.stdout).toHaveLength(1_000_007);
    expect(await flood.exited).toBe(137);
  });

  test('is refused while too many run, and those die with their supervisor', async () => {
    const { access, script } = await runningJob(node);
    const mark = randomToken();
    const request = { command: ['sh', '-c', 'echo; sleep 600; exit', mark] };
    const commands = await Promise.all(Array.from({ length: 32 }, () => access.run(request)));
    await Promise.all(commands.map(({ stdout }) => once(stdout, 'data')));
    await expect(access.run(request)).rejects.toThrow('32 commands already run');
    script.abandon();
    await Promise.all(commands.map(({ exited }) => exited));
    await until(() => processesWith(mark).length === 0, 'the commands to die');
  });

  test('is refused before the script has started', async () => {
    const { workspace } = node.attempt('');
    await expect(workspace.access.run({ command: ['true'] })).rejects.toThrow('has not started yet');
    await workspace.remove();
  });
});
