// biome-ignore-all lint/suspicious/noTemplateCurlyInString: jobs name their variables this way
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { randomToken } from '../../../shared/contracts/ids.js';
import { WAIT_FOR_SIGNAL } from '../../support/python.js';
import {
  openTestNode,
  processesWith,
  SANDBOXES,
  stubbornGrandchild,
  type TestNode,
} from '../../support/test-node.js';
import { lineageOf } from '../../support/test-process.js';
import { until } from '../../support/until.js';

const PRINT_ENV = 'import json, os; print(json.dumps(dict(os.environ)))';
const WORKER_ONLY = {
  RANK: '3',
  SLURM_JOB_ID: '7',
  AWS_SECRET_ACCESS_KEY: 'hush-1',
  BATON_TOKEN: 'hush-2',
  HF_TOKEN: 'hush-3',
  NVIDIA_API_KEY: 'hush-4',
  PIP_EXTRA_INDEX_URL: 'http://me:hush-5@127.0.0.1:1/simple',
  UV_INDEX_LAB_PASSWORD: 'hush-6',
  PYTHONPATH: '/hush',
};

describe.each(SANDBOXES)('with sandbox %s', (sandbox) => {
  let node: TestNode;
  beforeAll(async () => {
    const passed = { NCCL_DEBUG: 'WARN', HF_HUB_OFFLINE: '1' };
    node = await openTestNode({ env: { BATON_SANDBOX: sandbox, ...WORKER_ONLY, ...passed } });
  });
  afterAll(() => node.close());

  test('the script gets the variables of the contract, and none that belong to the worker', async () => {
    const env = await node.printed(
      {
        training_script: PRINT_ENV,
        env: { A: 'a=b c', JOB_ID: 'mine' },
        dataset: { kind: 'reference', ref: 'mnist' },
        base_model: { kind: 'reference', ref: 'gpt2' },
      },
      { jobId: 'j1', fence: '4-0123456789ab', gpus: [1, 3], secrets: { KEY: 'open' } },
    );
    expect(env).toMatchObject({
      A: 'a=b c',
      KEY: 'open',
      JOB_ID: 'j1',
      BATON_EPOCH: '4',
      TRAINING_CONFIG: '{}',
    });
    expect(env).toMatchObject({
      DATASET_REF: 'mnist',
      BASE_MODEL_REF: 'gpt2',
      CUDA_VISIBLE_DEVICES: '1,3',
      NCCL_DEBUG: 'WARN',
      HF_HUB_OFFLINE: '1',
    });
    expect(env.OUTPUT_DIR).toBe(`${env.PWD}/output`);
    for (const name of [...Object.keys(WORKER_ONLY), 'BATON_RESUMED', 'DATASET_PATH']) {
      expect(env).not.toHaveProperty(name);
    }
    expect(JSON.stringify(env)).not.toContain('hush');
  });

  test('the host paths are the ones that the script writes to', async () => {
    const { workspace, start } = node.attempt({
      command: ['sh', '-c', 'echo w > "$OUTPUT_DIR/w"; touch "$BATON_COMMIT_FILE"'],
      output_dir: 'runs/a',
    });
    await (await start()).exited;
    expect(readFileSync(join(workspace.outputDir, 'w'), 'utf8')).toBe('w\n');
    expect(existsSync(workspace.commitFile)).toBe(true);
    chmodSync(workspace.outputDir, 0o500);
    writeFileSync(Buffer.from(`${workspace.jobDir}/\xff`, 'latin1'), '');
    await workspace.remove();
    expect(readdirSync(dirname(dirname(workspace.jobDir)))).toEqual([]);
  });

  test('a command has its variables replaced, and resume_args once all that they name is set', async () => {
    const spec = {
      command: [
        'python',
        '-c',
        'import json, sys; print(json.dumps(sys.argv[1:]))',
        '${LR}',
        '${NO}$LR',
        '${constructor}',
        '',
      ],
      env: { LR: '$& 0.1' },
      resume_args: ['--from=${BATON_LATEST_CHECKPOINT}'],
    };
    const plain = ['$& 0.1', '${NO}$LR', '${constructor}', ''];
    expect(await node.printed(spec)).toEqual(plain);
    expect(await node.printed(spec, { resume: { resumed: true, latestCheckpointFolder: null } })).toEqual(
      plain,
    );
    expect(
      await node.printed(spec, { resume: { resumed: true, latestCheckpointFolder: 'checkpoint-20' } }),
    ).toEqual([...plain, expect.stringMatching(/^--from=\/.*\/job\/output\/checkpoint-20$/)]);
  });

  test('output comes whole through real pipes, and stdin is empty', async () => {
    const result = await node.run({
      command: ['sh', '-c', 'cat; echo a > /dev/stderr; yes | head -c 3000000 > /dev/stdout; exit 3'],
    });
    expect(result).toMatchObject({ code: 3, signal: null, signalledByBaton: false, stderr: 'a\n' });
    expect(result.stdout).toHaveLength(3_000_000);
  });

  test('a script saved with a BOM and CRLF runs, and stays out of an output folder of "."', async () => {
    const training_script = '\uFEFFimport json, os\r\nprint(json.dumps([os.listdir("."), """a\r\nb"""]))\r\n';
    expect(await node.printed({ training_script, output_dir: '.' })).toEqual([[], 'a\nb']);
  });

  test('what cannot be started fails the job with the cause', async () => {
    await expect(node.run({ command: ['no-such-program'] })).rejects.toMatchObject({
      code: 'script_failed',
      exitCode: 127,
      message: expect.stringContaining('"no-such-program": No such file'),
    });
    await expect(node.run({ command: ['/etc/passwd'] })).rejects.toThrow(
      /Permission denied. Make it executable/,
    );
    const training_config = JSON.stringify({ pad: 'x'.repeat(200_000) });
    await expect(node.run({ command: ['true'], training_config })).rejects.toThrow(
      /TRAINING_CONFIG is 195.3 KiB/,
    );
  });

  test('a failing setup command gives its exit code and the end of its stderr', async () => {
    await expect(
      node.run({ command: ['true'], setup_command: 'echo broken >&2\r\nexit 9' }),
    ).rejects.toMatchObject({
      code: 'setup_failed',
      exitCode: 9,
      message: 'the setup command exited with code 9:\nbroken',
    });
  });

  test('SIGTERM reaches only the leader, and an exit 0 after it is marked', async () => {
    const { workspace, start, seen, untilPrinted } = node.attempt(`
import signal, subprocess, sys, time
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def save(*_):
    print("saved", child.communicate(b"batch")[0].decode())
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
print("training")
${WAIT_FOR_SIGNAL}`);
    const script = await start();
    await untilPrinted('training');
    expect(await script.handlesTermination()).toBe(true);
    script.terminate();
    expect(await script.exited).toMatchObject({ code: 0, signalledByBaton: true });
    expect(seen.stdout).toContain('saved batch');
    await workspace.remove();
  });

  test('a SIGTERM to every process, as at a shutdown, lets the script save and is reported', async () => {
    const own = await openTestNode({ env: { BATON_SANDBOX: sandbox } });
    onTestFinished(own.close);
    const mark = randomToken();
    const saves = `import signal, sys, time\nsignal.signal(15, lambda *_: sys.exit(time.sleep(0.1)))\nprint("on")\n${WAIT_FOR_SIGNAL}`;
    const { start, untilPrinted } = own.attempt({ command: ['python', '-c', saves, mark] });
    const script = await start();
    await untilPrinted('on');
    for (const pid of lineageOf(processesWith(mark)[0])) process.kill(pid, 'SIGTERM');
    expect(await script.exited).toMatchObject({ code: 0, signalledFromOutside: true });
  });

  test('an exit before the signal counts, even while a helper lingers', async () => {
    // The helper prints once the leader is gone, and keeps the supervisor listening.
    const { workspace, start, untilPrinted } = node.attempt(`
import os, time
leader = os.getpid()
if os.fork() == 0:
    while os.getppid() == leader: time.sleep(0.001)
    print("leader gone")
    time.sleep(600)`);
    const script = await start();
    await untilPrinted('leader gone');
    script.terminate();
    script.kill();
    expect(await script.exited).toMatchObject({ code: 0, signalledByBaton: false });
    await workspace.remove();
  });

  test.each(['kill', 'terminate'] as const)('after %s, no descendant is left', async (stop) => {
    const mark = randomToken();
    const { workspace, start, untilPrinted } = node.attempt(`${stubbornGrandchild(mark)}time.sleep(600)`);
    const script = await start();
    await untilPrinted('grandchild started');
    await until(() => processesWith(mark).length === 1, 'the grandchild');
    expect(await script.handlesTermination()).toBe(false);
    script[stop]();
    const signal = stop === 'kill' ? 'SIGKILL' : 'SIGTERM';
    expect(await script.exited).toMatchObject({ signal, signalledByBaton: true, outOfMemory: false });
    expect(processesWith(mark)).toEqual([]);
    expect(await script.filesOpenForWriting()).toEqual([]);
    await workspace.remove();
  });

  test("a plain SIGKILL is not taken for lack of memory, though scripts are the kernel's first choice", async () => {
    const result = await node.run({ command: ['sh', '-c', 'cat /proc/self/oom_score_adj; kill -9 $$'] });
    expect(result).toMatchObject({
      code: 137,
      signal: 'SIGKILL',
      outOfMemory: false,
      signalledByBaton: false,
    });
    expect(result.stdout).toBe('1000\n');
  });

  test('files that any descendant has open for writing are listed', async () => {
    const { workspace, start, untilPrinted } = node.attempt({
      command: ['sh', '-c', 'cd output; touch r; (exec 3>w 4>>a 5<r; echo open; sleep 600); :'],
    });
    const script = await start();
    await untilPrinted('open');
    const open = await script.filesOpenForWriting();
    const entryOf = (name: string) => {
      const { dev, ino } = statSync(join(workspace.outputDir, name), { bigint: true });
      return open.find((file) => file.dev === dev && file.ino === ino)?.append;
    };
    expect(['w', 'a', 'r'].map(entryOf)).toEqual([false, true, undefined]);
    await workspace.remove();
    await script.exited;
  });
});
