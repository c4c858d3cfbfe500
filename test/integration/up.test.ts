import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { lockFile } from '../../shared/runtime/file-lock.js';
import { onLinux } from '../support/abilities.js';
import { Api } from '../support/api.js';
import { baton, QUICK_SETTINGS, runBaton } from '../support/baton.js';
import { Gate } from '../support/scripts.js';
import { tempFolder } from '../support/temp-folder.js';
import { isAlive } from '../support/test-process.js';
import { until } from '../support/until.js';

async function up(dataDir: string, ...args: string[]) {
  const child = baton(['up', '--data-dir', dataDir, '--port', '0', ...args], { env: QUICK_SETTINGS });
  const [, url = ''] = await child.untilOutput(/Baton is ready at (\S+) with/);
  return { child, api: new Api(url) };
}

function childrenOf(parent: number) {
  const rows = execFileSync('ps', ['-Aww', '-o', 'ppid=,pid=,args='], { encoding: 'utf8' }).split('\n');
  return rows.flatMap((row) => {
    const [, ppid, pid, args = ''] = /^\s*(\d+)\s+(\d+) (.*)/.exec(row) ?? [];
    return Number(ppid) === parent ? [{ pid: Number(pid), args }] : [];
  });
}

/** Counts its attempts in its output, and saves again when it is asked to stop. */
const resumable = (gate: Gate) => `
import os, signal, sys
path = os.environ['OUTPUT_DIR'] + '/trail'
def add(word):
    with open(path + '.new', 'w') as file: file.write((open(path).read() if os.path.exists(path) else '') + word + ' ')
    os.replace(path + '.new', path)
signal.signal(signal.SIGTERM, lambda *_: (add('saved'), sys.exit(0)))
add('started')
print('waiting')
${gate.wait}
`;

describe('one data folder', () => {
  const dataDir = join(tempFolder(), 'my data');
  const redisPid = () => Number(readFileSync(join(dataDir, 'redis/redis.pid'), 'utf8'));
  const redisSetting = (name: string) =>
    new RegExp(`^${name} (.*)`, 'm').exec(readFileSync(join(dataDir, 'redis/redis.conf'), 'utf8'))?.[1] ?? '';
  let running: Awaited<ReturnType<typeof up>>;
  let firstJob: string;

  beforeAll(async () => {
    running = await up(dataDir);
    firstJob = await running.api.submit('print("first")');
    await running.api.untilJob(firstJob, 'COMPLETED');
  });
  afterAll(() => running.child.kill());

  it('has a durable Redis whose password is in no argument, log or readable file', async () => {
    const [port, password] = [Number(redisSetting('port')), redisSetting('requirepass')];
    const redis = new Redis({ host: '127.0.0.1', port, password });
    const valueOfSetting = async (name: string) => ((await redis.config('GET', name)) as string[])[1];
    const values = await Promise.all(
      ['bind', 'appendonly', 'appendfsync', 'maxmemory-policy', 'requirepass'].map(valueOfSetting),
    );
    redis.disconnect();
    expect(values).toEqual(['127.0.0.1', 'yes', 'always', 'noeviction', password]);
    expect(password).toMatch(/^[0-9a-f]{48}$/);
    expect(JSON.stringify(childrenOf(running.child.pid)) + running.child.output).not.toContain(password);
    for (const path of ['.', 'redis', 'redis/redis.conf', 'store', 'workers']) {
      expect(statSync(join(dataDir, path)).mode & 0o077, path).toBe(0);
    }
  });

  it('refuses a second up, and names the first', async () => {
    const second = baton(['up', '--data-dir', dataDir, '--port', '0']);
    await second.untilOutput(/error|ready/);
    expect(second.stderr).toContain(
      `already running on ${dataDir} (process ${running.child.pid}, ${running.api.url})`,
    );
    expect((await second.exited).code).toBe(1);
  });

  it('keeps any other Redis off its files', async () => {
    expect(await lockFile(join(dataDir, 'redis/redis.lock'))).toBeNull();
  });

  it('starts its Redis again after kill -9, and the running job goes on', async () => {
    const gate = new Gate();
    const id = await running.api.submit(resumable(gate));
    await running.api.untilLog(id, 'waiting');
    const killed = redisPid();
    process.kill(killed, 'SIGKILL');
    await until(() => redisPid() !== killed, 'a new Redis');
    gate.open();
    expect((await running.api.untilJob(id, 'COMPLETED')).attempts).toHaveLength(1);
  });

  it('replaces a worker that is killed', async () => {
    const worker = childrenOf(running.child.pid).find(({ args }) => args.includes(' worker '));
    process.kill(worker?.pid as number, 'SIGKILL');
    await running.api.untilJob(await running.api.submit('print(1)'), 'COMPLETED');
  });

  it('leaves nothing behind after its own kill -9, and comes back with its jobs', async () => {
    const gate = new Gate();
    const id = await running.api.submit(resumable(gate));
    await running.api.untilJob(id, (job) => job.checkpoint);
    const children = childrenOf(running.child.pid);
    expect(children.map(({ pid }) => pid)).toContain(redisPid());
    await running.child.kill();
    gate.open();
    running = await up(dataDir);
    expect(children.filter(({ pid }) => isAlive(pid))).toEqual([]);
    await running.api.untilJob(id, 'COMPLETED');
    expect(String((await running.api.artifact(id)).trail)).toBe('started started ');
    expect(await running.api.logs(firstJob)).toContain('first');
  });

  it('on Ctrl-C lets the job save before Redis stops, and resumes it next time', async () => {
    const gate = new Gate();
    const id = await running.api.submit(resumable(gate));
    await running.api.untilLog(id, 'waiting');
    const redis = redisPid();
    process.kill(-running.child.pid, 'SIGINT');
    expect(await running.child.exited).toEqual({ code: 0, signal: null });
    expect(isAlive(redis)).toBe(false);
    gate.open();
    running = await up(dataDir);
    const job = await running.api.untilJob(id, 'COMPLETED');
    expect(job.attempts.map(({ outcome }) => outcome)).toEqual(['drained', 'completed']);
    expect(String((await running.api.artifact(id)).trail)).toBe('started saved started ');
  });
});

it('divides the GPUs among its workers, and passes its address on', async () => {
  const bin = tempFolder();
  const rows = [0, 1, 2].map((index) => `echo "${index}, GPU-${index}, Test GPU, 24564, 0, 0"`).join('; ');
  writeFileSync(join(bin, 'nvidia-smi'), `#!/bin/sh\ncase "$1" in --query-gpu*) ${rows};; esac\n`, {
    mode: 0o755,
  });
  const address = onLinux() ? '127.0.0.7' : '127.0.0.1';
  const child = baton(
    ['up', '--data-dir', tempFolder(), '--port', '0', '--workers', '2', '--address', address],
    {
      env: { ...QUICK_SETTINGS, PATH: `${bin}:${process.env.PATH}`, CUDA_VISIBLE_DEVICES: undefined },
    },
  );
  const [, url = ''] = await child.untilOutput(/Baton is ready at (\S+) with 2 workers/);
  const workers = await new Api(url).workers();
  await child.kill();
  expect(
    Object.fromEntries(workers.map(({ worker_id, gpus }) => [worker_id, gpus.map(({ index }) => index)])),
  ).toEqual({
    'local-1': [0, 1],
    'local-2': [2],
  });
  expect(workers.map((worker) => worker.address)).toEqual([address, address]);
});

describe('a mistake at start-up is named, with no stack trace', () => {
  async function expectRefusal(args: string[], env: NodeJS.ProcessEnv, message: RegExp) {
    const { code, stderr } = await runBaton(args, { env: { BATON_DATA_DIR: tempFolder(), ...env } });
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(/\n\s+at |hunter2/);
    expect(code).toBe(1);
  }

  it.each([
    [['up', '--port', 'http'], {}, /--port must be a whole number from 0 to 65535, not "http"/],
    [['up'], { BATON_LEASE_SECONDS: '1m' }, /BATON_LEASE_SECONDS must be a number of seconds/],
    [['up'], { BATON_DATA_DIR: join(tempFolder({ file: '' }), 'file/data') }, /not a directory.*file\/data/],
    [['serve'], {}, /BATON_(REDIS|STORE)_URL is not set/],
    [['serve'], { BATON_REDIS_URL: 'reddis://:hunter2@127.0.0.1' }, /BATON_REDIS_URL must be a URL/],
    [['serve', '--only', 'web'], {}, /--only must be one of api, handlers/],
    [['worker', '--gpus', 'two'], {}, /--gpus must be GPU numbers/],
    [['worker', '--label', 'fast'], {}, /--label must be KEY=VALUE/],
    [
      ['worker', '--mount', '/no/such/folder'],
      {},
      /--mount names "\/no\/such\/folder", which does not exist/,
    ],
  ])('%j %j', expectRefusal);

  it('a port that is taken', async () => {
    const other = createServer().listen(0, '127.0.0.1');
    await once(other, 'listening');
    const { port } = other.address() as AddressInfo;
    await expectRefusal(
      ['up', '--port', String(port)],
      {},
      new RegExp(`${port}.*in use|in use.*${port}`),
    ).finally(() => other.close());
  });
});
